//! glibc keeps whatever is freed below the top of a heap, so a role would stay as large as its busiest hour.

use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(30);

pub(super) async fn return_freed_memory() {
    loop {
        tokio::time::sleep(PERIOD).await;
        myelin_service::blocking(trim).await;
    }
}

#[allow(unsafe_code, reason = "neither std nor rustix wraps the allocator's own calls")]
fn trim() {
    // SAFETY: it takes no pointer, and locks each heap while it works on it.
    unsafe { libc::malloc_trim(0) };
}
