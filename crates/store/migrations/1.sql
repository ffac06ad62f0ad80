-- Flags and times are integers, and each `body` is a protobuf message of myelin.v1 and its CRC-32.

CREATE TABLE workspaces (
    id TEXT PRIMARY KEY,
    root TEXT NOT NULL,
    name TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    last_opened_at BIGINT NOT NULL,
    trusted BIGINT NOT NULL,
    removed BIGINT NOT NULL
);

-- Body: LogEntry. `position` and `last_seq` are those of its last event. The three tables after this one
-- are derived from it.
CREATE TABLE log (
    session_id TEXT NOT NULL,
    position BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (session_id, position)
);

-- Body: Session. `touched_at` is the last time that an engine was known to be running its work, and `status`
-- a myelin.v1.ActivityStatus. The indexes end with the filters, so that lists read no row that they leave out.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    workspace_id TEXT NOT NULL,
    parent_id TEXT,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    archived BIGINT NOT NULL,
    busy BIGINT NOT NULL,
    has_prompt BIGINT NOT NULL,
    status BIGINT NOT NULL,
    position BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    touched_at BIGINT NOT NULL,
    body BYTEA NOT NULL
);
CREATE INDEX sessions_by_time ON sessions (updated_at, id, archived, has_prompt, status);
CREATE INDEX sessions_by_creation ON sessions (created_at, id, archived, has_prompt, status);
CREATE INDEX sessions_by_workspace ON sessions (workspace_id, updated_at, id, archived, has_prompt, status, created_at);
CREATE INDEX sessions_by_parent ON sessions (parent_id, updated_at, id) WHERE parent_id IS NOT NULL;
CREATE INDEX busy_sessions ON sessions (updated_at, id) WHERE busy = 1;

-- Body: SessionState.
CREATE TABLE checkpoints (
    session_id TEXT PRIMARY KEY,
    body BYTEA NOT NULL
);

-- Body: Item. `id` is set on prompts, interactions and tasks.
CREATE TABLE items (
    session_id TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    turn BIGINT NOT NULL,
    position BIGINT NOT NULL,
    kind BIGINT NOT NULL,
    id TEXT,
    body BYTEA NOT NULL,
    PRIMARY KEY (session_id, agent_id, turn, position, kind)
);
CREATE INDEX items_by_id ON items (session_id, id) WHERE id IS NOT NULL;

-- The change feed: a row for each turn, and one with an empty `agent_id` for each title. A deleted session
-- leaves one with the `turn` -1. `opened_in` is the position of the log entry that began a running turn, or 0.
-- `main_turn` is the main agent's turn that led to this one, and whose removal makes this one `undone`.
CREATE TABLE changes (
    session_id TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    turn BIGINT NOT NULL,
    opened_in BIGINT NOT NULL,
    main_turn BIGINT,
    undone BIGINT NOT NULL DEFAULT 0,
    number BIGINT NOT NULL UNIQUE,
    PRIMARY KEY (session_id, agent_id, turn)
);

-- A random `id` for the changes that one writer numbered.
CREATE TABLE lineages (
    first_number BIGINT PRIMARY KEY,
    id BIGINT NOT NULL
);

-- Body: StoredFile. `owner` is a session's id, or empty for an upload. A file's row is written after its chunks.
CREATE TABLE files (
    owner TEXT NOT NULL,
    id TEXT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (owner, id)
);

-- `start` is the offset in the file of the first of these bytes.
CREATE TABLE file_chunks (
    owner TEXT NOT NULL,
    id TEXT NOT NULL,
    start BIGINT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (owner, id, start)
);

-- `hash` is the SHA-256 of the secret, and `role` a myelin.v1.Role.
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    role BIGINT NOT NULL,
    hash BYTEA NOT NULL,
    created_at BIGINT NOT NULL
);

-- What user interfaces keep. `value` is UTF-8, and may hold NUL.
CREATE TABLE preferences (
    key TEXT PRIMARY KEY,
    value BYTEA NOT NULL
);
