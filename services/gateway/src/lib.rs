//! REST and WebSocket access to the engine, in Kimi Code's protocol.
