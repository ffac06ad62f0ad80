//! Shuts out an address that keeps guessing credentials.

use std::{
    collections::{HashMap, VecDeque},
    net::{IpAddr, Ipv6Addr},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const MAX_FAILURES: usize = 10;
/// Both the time within which failures add up and the length of a ban.
const WINDOW: Duration = Duration::from_secs(60);
const MAX_ADDRESSES: usize = 4096;

#[derive(Default)]
pub(crate) struct Bans(Mutex<HashMap<IpAddr, Failures>>);

/// Oldest first. When there are `MAX_FAILURES`, the last one began a ban.
#[derive(Default)]
struct Failures(VecDeque<Instant>);

impl Failures {
    fn ban_left(&self, now: Instant) -> Option<Duration> {
        let began = self.0.get(MAX_FAILURES - 1)?;
        (*began + WINDOW).checked_duration_since(now).filter(|left| !left.is_zero())
    }
}

impl Bans {
    /// How much longer `address` is banned, if it is.
    pub(crate) fn remaining(&self, address: IpAddr, now: Instant) -> Option<Duration> {
        self.0.lock().get(&subscriber(address))?.ban_left(now)
    }

    pub(crate) fn record_failure(&self, address: IpAddr, now: Instant) {
        let (address, mut table) = (subscriber(address), self.0.lock());
        if table.len() >= MAX_ADDRESSES && !table.contains_key(&address) {
            // Bans go last, so a flood of new addresses does not lift one.
            let worth = |failures: &Failures| (failures.ban_left(now), failures.0.back().copied());
            if let Some((&least, _)) = table.iter().min_by_key(|(_, failures)| worth(failures)) {
                table.remove(&least);
            }
        }
        let failures = table.entry(address).or_default();
        if failures.ban_left(now).is_none() {
            failures.0.retain(|at| now.duration_since(*at) < WINDOW);
            failures.0.push_back(now);
        }
    }
}

/// An IPv6 client is free to choose the last 64 bits of its address.
fn subscriber(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(number: usize) -> IpAddr {
        Ipv6Addr::from_bits((number as u128) << 64).into()
    }

    #[test]
    fn ten_failures_in_a_minute_ban_that_address_for_a_minute() {
        let (bans, start) = (Bans::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        for second in 0..10 {
            assert_eq!(bans.remaining(address(1), at(second)), None);
            bans.record_failure(address(1), at(second));
        }
        bans.record_failure(address(1), at(30));
        assert_eq!(bans.remaining(address(1), at(68)), Some(Duration::from_secs(1)));
        assert_eq!(bans.remaining(address(2), at(68)), None);

        bans.record_failure(address(1), at(69));
        assert_eq!(bans.remaining(address(1), at(69)), None);
    }

    #[test]
    fn slow_failures_never_add_up() {
        let (bans, start) = (Bans::default(), Instant::now());
        for now in (0..50).map(|round| start + Duration::from_secs(7 * round)) {
            bans.record_failure(address(1), now);
            assert_eq!(bans.remaining(address(1), now), None);
        }
    }

    #[test]
    fn a_full_table_keeps_its_size_and_its_bans() {
        let (bans, now) = (Bans::default(), Instant::now());
        for number in [0; MAX_FAILURES].into_iter().chain(1..MAX_ADDRESSES + 20) {
            bans.record_failure(address(number), now);
        }
        assert_eq!(bans.0.lock().len(), MAX_ADDRESSES);
        assert_eq!(bans.remaining(address(0), now), Some(WINDOW));
    }
}
