//! The agent's built-in tools and their sandbox.
