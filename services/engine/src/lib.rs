//! Sessions, the agent loop, permissions and recovery.
