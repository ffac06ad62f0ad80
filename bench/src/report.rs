//! The figures of one run: printed as they come, and kept for a line of JSON.

use std::{fs::OpenOptions, io::Write, path::Path, time::Duration};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;

use crate::{bench::Cost, scenarios::Scenario};

#[derive(Serialize)]
pub(crate) struct Report {
    /// Its name and sizes.
    scenario: Value,
    figures: Vec<Figure>,
}

#[derive(Serialize)]
struct Figure {
    name: String,
    value: f64,
    unit: &'static str,
}

impl Report {
    pub(crate) fn begin(scenario: &Scenario) -> Result<Self> {
        let scenario = serde_json::to_value(scenario)?;
        let fields = scenario.as_object().into_iter().flatten();
        let fields: Vec<_> = fields.map(|(key, value)| format!("{key}={value}").replace('"', "")).collect();
        println!("{}", fields.join(" ").trim_start_matches("name="));
        Ok(Self { scenario, figures: Vec::new() })
    }

    pub(crate) fn add(&mut self, name: &str, value: f64, unit: &'static str) {
        let decimals = if value.fract() == 0.0 || value.abs() >= 100.0 { 0 } else { 2 };
        println!("  {name:<52}{value:>10.decimals$} {unit}");
        self.figures.push(Figure { name: name.to_owned(), value, unit });
    }

    pub(crate) fn count(&mut self, name: &str, count: usize) {
        self.add(name, count as f64, "");
    }

    pub(crate) fn millis(&mut self, name: &str, time: Duration) {
        self.add(name, time.as_secs_f64() * 1e3, "ms");
    }

    pub(crate) fn micros_each(&mut self, name: &str, total: Duration, count: usize) {
        self.add(name, total.as_secs_f64() * 1e6 / count as f64, "µs");
    }

    pub(crate) fn mebibytes(&mut self, name: &str, bytes: usize) {
        self.add(name, bytes as f64 / f64::from(1 << 20), "MiB");
    }

    pub(crate) fn cost(&mut self, name: &str, cost: Cost) {
        self.millis(&format!("{name}: time"), cost.time);
        self.millis(&format!("{name}: server CPU"), cost.cpu);
    }

    pub(crate) fn latencies(&mut self, name: &str, mut samples: Vec<Duration>) {
        for (label, percent) in [("p50", 50), ("p99", 99), ("max", 100)] {
            self.millis(&format!("{name}: {label}"), percentile(&mut samples, percent));
        }
    }

    pub(crate) fn append_to(&self, file: &Path) -> Result<()> {
        let line = serde_json::to_string(self)?;
        let opened = OpenOptions::new().create(true).append(true).open(file);
        opened
            .and_then(|mut file| writeln!(file, "{line}"))
            .with_context(|| format!("cannot write {}", file.display()))
    }
}

/// The least sample that `percent` of the samples do not exceed.
pub(crate) fn percentile<T: Ord + Copy + Default>(samples: &mut [T], percent: usize) -> T {
    match (samples.len() * percent).div_ceil(100) {
        0 => T::default(),
        rank => *samples.select_nth_unstable(rank - 1).1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_one_of_the_samples() {
        let mut samples: Vec<u32> = (1..=200).rev().collect();
        assert_eq!([50, 99, 100].map(|percent| percentile(&mut samples, percent)), [100, 198, 200]);
        assert_eq!(percentile(&mut [7, 3, 5], 50), 5);
        assert_eq!(percentile(&mut [7], 1), 7);
    }
}
