//! Has glibc return freed memory. Left alone, a role would stay as large as its busiest hour.

#![allow(unsafe_code, reason = "neither std nor rustix wraps the allocator's own calls")]

use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(30);
/// A larger block is mapped by itself, and more than this at the top of a heap is returned at once.
const LARGEST_KEPT_BYTES: libc::c_int = 4 << 20;

/// Without these limits they rise to 32 and 64 MiB, and trimming does not reach the top of a thread's heap.
/// Call it before any thread starts.
pub(super) fn set_limits() {
    for limit in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: it takes no pointer, and no other thread is allocating yet.
        unsafe { libc::mallopt(limit, LARGEST_KEPT_BYTES) };
    }
}

pub(super) async fn trim_now_and_then() {
    loop {
        tokio::time::sleep(PERIOD).await;
        // SAFETY: it takes no pointer, and locks each heap while it works on it.
        myelin_service::blocking(|| unsafe { libc::malloc_trim(0) }).await;
    }
}
