//! What the clients on the engine's machine share: reaching the engine across restarts, and finding sessions.

mod engine;
mod files;
mod session;
mod slash;

pub use engine::{
    HANDOVER_LIMIT, LocalEngine, answer, is_disconnection, is_passing, probe, reason_of, sessions,
};
pub use files::session_file;
pub use session::{this_client, working_folder};
pub use slash::{SKILL_PREFIX, SlashCommand};
