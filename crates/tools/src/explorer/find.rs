//! Finds paths by some of their characters, quickly enough to answer each key that is typed.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::filter::Sieve;
use super::{Explorer, Filter, Kind, Refusal};

/// A smaller tree is walked for each query, so its answers are never stale.
const LEAST_PATHS_KEPT: usize = 5_000;
const KEPT_FOR: Duration = Duration::from_secs(10);
const MOST_KEPT: usize = 4;
/// A walk stops at either of these.
const MOST_PATHS: usize = 500_000;
const LONGEST_WALK: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Found {
    /// Best first.
    pub matches: Vec<Match>,
    pub truncated: bool,
}

#[derive(Debug)]
pub struct Match {
    pub path: String,
    pub kind: Kind,
    /// From 0 to 1.
    pub score: f64,
    /// Of the query's characters in `path`, in UTF-16 code units.
    pub positions: Vec<u32>,
}

/// The paths of the large trees that were searched a moment ago.
#[derive(Default)]
pub struct Indexes(Mutex<VecDeque<Arc<Slot>>>);

struct Slot {
    root: PathBuf,
    filter: Filter,
    /// Queries that come during the walk wait for it.
    index: OnceLock<Index>,
}

struct Index {
    paths: Vec<(Box<str>, Kind)>,
    is_partial: bool,
    made_at: Instant,
}

impl Indexes {
    /// Frees what is too old to use.
    pub fn expire(&self) {
        self.0.lock().retain(|slot| {
            let is_useful =
                |index: &Index| index.paths.len() >= LEAST_PATHS_KEPT && index.made_at.elapsed() < KEPT_FOR;
            slot.index.get().is_none_or(is_useful)
        });
    }

    fn slot(&self, explorer: &Explorer, filter: &Filter) -> Arc<Slot> {
        self.expire();
        let (mut slots, root) = (self.0.lock(), &explorer.workspace.root);
        if let Some(slot) = slots.iter().find(|slot| slot.root == *root && slot.filter == *filter) {
            return slot.clone();
        }
        let slot = Arc::new(Slot { root: root.clone(), filter: filter.clone(), index: OnceLock::new() });
        slots.truncate(MOST_KEPT - 1);
        slots.push_front(slot.clone());
        slot
    }
}

impl Index {
    fn of(explorer: &Explorer, sieve: &Sieve, depth: Option<usize>) -> Self {
        let (start, mut paths, mut is_partial) = (Instant::now(), Vec::new(), false);
        for entry in sieve.walk(&explorer.workspace.root, depth) {
            is_partial = paths.len() == MOST_PATHS || start.elapsed() > LONGEST_WALK;
            if is_partial {
                break;
            }
            if let Some(kind) = entry.file_type().filter(|_| sieve.includes(&entry)) {
                paths.push((explorer.workspace.shorten(entry.path()).into(), kind.into()));
            }
        }
        Self { paths, is_partial, made_at: Instant::now() }
    }
}

/// Paths are relative to the first root, and absolute in the others. An empty query lists the roots. Blocks.
pub fn find(
    roots: &[Explorer],
    indexes: &Indexes,
    query: &str,
    filter: &Filter,
    limit: usize,
) -> Result<Found, Refusal> {
    let query: Vec<char> = query.trim().chars().map(fold).collect();
    let mut found = Found { matches: Vec::new(), truncated: false };
    for (number, explorer) in roots.iter().enumerate() {
        explorer.folder(".")?;
        let (sieve, slot, top_level);
        sieve = Sieve::new(explorer, filter)?;
        let index = if query.is_empty() {
            top_level = Index::of(explorer, &sieve, Some(1));
            &top_level
        } else {
            slot = indexes.slot(explorer, filter);
            slot.index.get_or_init(|| Index::of(explorer, &sieve, None))
        };
        let prefix = if number == 0 { PathBuf::new() } else { explorer.workspace.root.join("") };
        let best = best_in(index, &query, &prefix.to_string_lossy(), limit);
        found.truncated |= best.truncated;
        found.matches.extend(best.matches);
    }
    found.matches.sort_by(|left, right| right.score.total_cmp(&left.score));
    found.truncated |= found.matches.len() > limit;
    found.matches.truncate(limit);
    Ok(found)
}

fn best_in(index: &Index, query: &[char], prefix: &str, limit: usize) -> Found {
    let mut offsets = Vec::with_capacity(query.len());
    let mut scored: Vec<_> = index
        .paths
        .iter()
        .filter_map(|(path, kind)| Some((score(path, query, &mut offsets)?, *kind, &**path)))
        .collect();
    let order = |left: &(f64, Kind, &str), right: &(f64, Kind, &str)| {
        let folders_first = || (right.1 == Kind::Folder).cmp(&(left.1 == Kind::Folder));
        right.0.total_cmp(&left.0).then_with(folders_first).then_with(|| left.2.cmp(right.2))
    };
    let truncated = index.is_partial || scored.len() > limit;
    if scored.len() > limit {
        scored.select_nth_unstable_by(limit, order);
        scored.truncate(limit);
    }
    scored.sort_unstable_by(order);
    let matches = scored.into_iter().map(|(points, kind, path)| {
        score(path, query, &mut offsets);
        let path = [prefix, path].concat();
        let positions =
            offsets.iter().map(|offset| path[..prefix.len() + offset].encode_utf16().count() as u32);
        Match { positions: positions.collect(), path, kind, score: points }
    });
    Found { matches: matches.collect(), truncated }
}

fn fold(character: char) -> char {
    if character.is_ascii() {
        character.to_ascii_lowercase()
    } else {
        character.to_lowercase().next().unwrap_or(character)
    }
}

/// Leaves the byte offsets of the query's characters in `offsets`.
fn score(path: &str, query: &[char], offsets: &mut Vec<usize>) -> Option<f64> {
    let name_start = path.rfind('/').map_or(0, |slash| slash + 1);
    if !scatter(path, 0, query, offsets) {
        return None;
    }
    if query.is_empty() {
        return Some(1.0);
    }
    // The rank decides, and within it the shorter path.
    let rank = if run(path, name_start, query, offsets) {
        let name = &path[name_start..];
        match offsets[0] == name_start {
            true if name.chars().count() == query.len() => 5,
            true => 4,
            false => 3,
        }
    } else if run(path, 0, query, offsets) {
        2
    } else if scatter(path, name_start, query, offsets) {
        1
    } else {
        scatter(path, 0, query, offsets);
        0
    };
    Some((f64::from(rank) + query.len() as f64 / path.len() as f64) / 6.0)
}

/// Whether the query's characters occur in order from `start` on.
fn scatter(path: &str, start: usize, query: &[char], offsets: &mut Vec<usize>) -> bool {
    offsets.clear();
    let mut characters = path[start..].char_indices();
    query.iter().all(|wanted| {
        characters
            .find(|(_, found)| fold(*found) == *wanted)
            .map(|(at, _)| offsets.push(start + at))
            .is_some()
    })
}

/// Whether they occur side by side.
fn run(path: &str, start: usize, query: &[char], offsets: &mut Vec<usize>) -> bool {
    let begins = |at: &usize| path[*at..].chars().map(fold).take(query.len()).eq(query.iter().copied());
    let first = path[start..].char_indices().map(|(at, _)| start + at).find(begins);
    first.is_some_and(|first| scatter(path, first, query, offsets))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best(paths: &[&str], query: &str, limit: usize) -> Found {
        let paths = paths.iter().map(|path| ((*path).into(), Kind::File)).collect();
        let index = Index { paths, is_partial: false, made_at: Instant::now() };
        best_in(&index, &query.chars().map(fold).collect::<Vec<_>>(), "", limit)
    }

    #[test]
    fn a_closer_match_comes_first() {
        let ranked =
            ["a/b/Main", "main.rs", "src/main.rs", "domain.rs", "main/x.rs", "my_train.rs", "m/a/i/n"];
        let mut paths = [&ranked[..], &["niam"]].concat();
        paths.reverse();
        for limit in [3, 7] {
            let found = best(&paths, "MAIN", limit);
            assert_eq!(found.matches.iter().map(|found| &found.path).collect::<Vec<_>>(), &ranked[..limit]);
            assert_eq!(found.truncated, limit == 3);
        }
    }

    #[test]
    fn positions_count_as_javascript_does() {
        assert_eq!(best(&["😀/Été.md"], "éé", 1).matches[0].positions, [3, 5]);
    }
}
