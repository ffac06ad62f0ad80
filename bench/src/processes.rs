//! What a process and its descendants use, from `/proc`. One that ends while it is read counts for nothing.

use std::{collections::HashMap, fs, time::Duration};

/// The unit of the times in `/proc/PID/stat`.
const TICK: Duration = Duration::from_millis(10);

pub(crate) struct Processes(Vec<u32>);

/// A reading of the CPU time used so far. The default is that of processes yet to start.
#[derive(Default)]
pub(crate) struct CpuClock {
    /// Exact, but a thread's time is gone once the thread is.
    threads: HashMap<u32, Duration>,
    /// Includes ended threads and children, but is rounded down to ticks.
    ticks: u32,
    processes: u32,
}

#[derive(Debug, PartialEq)]
struct Stat {
    parent: u32,
    ticks: u32,
}

impl Processes {
    pub(crate) fn this_one() -> Self {
        Self(vec![std::process::id()])
    }

    pub(crate) fn tree(root: u32) -> Self {
        let parents: Vec<_> =
            numbered("/proc").filter_map(|pid| Some((pid, Stat::of(pid)?.parent))).collect();
        let (mut tree, mut visited) = (vec![root], 0);
        while let Some(&next) = tree.get(visited) {
            tree.extend(parents.iter().filter(|(_, parent)| *parent == next).map(|(pid, _)| pid));
            visited += 1;
        }
        Self(tree)
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn descriptors(&self) -> usize {
        self.0.iter().map(|pid| numbered(&format!("/proc/{pid}/fd")).count()).sum()
    }

    /// In bytes. A page that several processes share counts once.
    pub(crate) fn memory(&self) -> usize {
        self.rollup("Pss:")
    }

    /// Without mapped files, which the kernel can take back.
    pub(crate) fn anonymous_memory(&self) -> usize {
        self.rollup("Pss_Anon:")
    }

    fn rollup(&self, field: &str) -> usize {
        let kibibytes = |pid: &u32| {
            let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
            rollup
                .lines()
                .find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse::<usize>().ok())
        };
        self.0.iter().filter_map(kibibytes).sum::<usize>() << 10
    }

    pub(crate) fn cpu_clock(&self) -> CpuClock {
        let threads = self.0.iter().flat_map(|pid| {
            numbered(&format!("/proc/{pid}/task")).filter_map(move |thread| {
                let times = fs::read_to_string(format!("/proc/{pid}/task/{thread}/schedstat")).ok()?;
                Some((thread, Duration::from_nanos(times.split(' ').next()?.parse().ok()?)))
            })
        });
        let ticks = self.0.iter().filter_map(|pid| Stat::of(*pid)).map(|stat| stat.ticks).sum();
        CpuClock { threads: threads.collect(), ticks, processes: self.0.len() as u32 }
    }
}

impl CpuClock {
    /// Each way of counting gives a lower bound, so this is the higher one.
    pub(crate) fn since(&self, earlier: &Self) -> Duration {
        let before = |thread| earlier.threads.get(thread).copied().unwrap_or_default();
        let exact: Duration =
            self.threads.iter().map(|(thread, now)| now.saturating_sub(before(thread))).sum();
        // User time and system time are rounded apart.
        let rounding = 2 * earlier.processes;
        exact.max(TICK * self.ticks.saturating_sub(earlier.ticks + rounding))
    }
}

impl Stat {
    fn of(pid: u32) -> Option<Self> {
        Self::parse(&fs::read_to_string(format!("/proc/{pid}/stat")).ok()?)
    }

    fn parse(line: &str) -> Option<Self> {
        // The name, in brackets, may hold anything.
        let fields: Vec<_> = line.rsplit_once(") ")?.1.split(' ').collect();
        let ticks = fields.get(11..15)?.iter().map(|field| field.parse::<u32>().ok()).sum::<Option<_>>()?;
        Some(Self { parent: fields[1].parse().ok()?, ticks })
    }
}

/// The entries of a folder whose names are numbers.
fn numbered(folder: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_shift_the_fields() {
        let line = "81 (a) b (c) S 7 81 81 0 -1 4194304 90 0 0 0 1 20 300 4000 20 0 1 0 5";
        assert_eq!(Stat::parse(line), Some(Stat { parent: 7, ticks: 4321 }));
    }

    #[test]
    fn ticks_make_up_for_threads_that_have_ended() {
        let clock = |threads: &[(u32, u64)], ticks| CpuClock {
            threads: threads.iter().map(|(id, millis)| (*id, Duration::from_millis(*millis))).collect(),
            ticks,
            processes: 1,
        };
        let start = clock(&[(1, 100), (2, 50)], 15);
        assert_eq!(clock(&[(1, 103), (2, 50), (3, 4)], 16).since(&start), Duration::from_millis(7));
        assert_eq!(clock(&[(1, 103)], 67).since(&start), Duration::from_millis(500));
    }
}
