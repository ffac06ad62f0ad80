//! The fold from a session's events to its timeline.
