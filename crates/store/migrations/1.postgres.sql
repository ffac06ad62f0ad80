-- What engines that share a database need besides.

-- Leases. `number` is the fencing number: a time, so that a restored database gives none out again. `token`
-- is a random name by which a successor in the same home ends the lease early. `address`
-- is empty for an engine that others cannot reach.
CREATE TABLE engines (
    number BIGINT PRIMARY KEY,
    token TEXT NOT NULL,
    address TEXT NOT NULL,
    draining BOOLEAN NOT NULL DEFAULT FALSE,
    expires_at TIMESTAMPTZ NOT NULL
);

CREATE TABLE owners (
    session_id TEXT PRIMARY KEY,
    engine BIGINT NOT NULL REFERENCES engines ON DELETE CASCADE
);
CREATE INDEX owners_by_engine ON owners (engine);

-- Body: WatchServerResponse. Only the latest are kept.
CREATE TABLE notices (
    number BIGINT PRIMARY KEY,
    body BYTEA NOT NULL
);

-- The homes' settings files. `seed` is the file that a deployment last applied.
CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    body BYTEA NOT NULL,
    seed BYTEA NOT NULL
);

-- Text sorts by its bytes, as in SQLite, whatever the database's locale.
DO $$
DECLARE found RECORD;
BEGIN
    FOR found IN
        SELECT table_name, column_name FROM information_schema.columns
        WHERE table_schema = current_schema() AND data_type = 'text' AND table_name IN
            ('workspaces', 'log', 'sessions', 'checkpoints', 'items', 'changes', 'files', 'file_chunks', 'owners')
    LOOP
        EXECUTE format('ALTER TABLE %I ALTER COLUMN %I TYPE TEXT COLLATE "C"', found.table_name, found.column_name);
    END LOOP;
END $$;
