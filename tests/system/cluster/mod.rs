//! Roles as separate processes with homes of their own, joined by TCP. All but `tls` need PostgreSQL on `PATH`.

mod failover;
mod moving;
mod rig;
mod sharing;
mod tls;
