//! What folders hold.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::fs;
use std::path::PathBuf;

use ignore::DirEntry;

use super::filter::Sieve;
use super::{Entry, Explorer, Filter, Refusal};

#[derive(Clone, Copy, Debug)]
pub enum Order {
    FoldersFirst,
    Name,
    NameReversed,
    Newest,
    Largest,
}

#[derive(Debug, Default)]
pub struct Listing {
    /// Each with its entries: the folder itself, then those below it, level by level.
    pub folders: Vec<(String, Vec<Entry>)>,
    pub truncated: bool,
}

impl Explorer {
    /// `limit` counts the entries of all levels together.
    pub fn list(
        &self,
        path: &str,
        filter: &Filter,
        order: Order,
        depth: u32,
        mut limit: usize,
    ) -> Result<Listing, Refusal> {
        let sieve = Sieve::new(self, filter)?;
        let (mut pending, mut listing) = (VecDeque::from([(self.folder(path)?, 1)]), Listing::default());
        while let Some((folder, level)) = pending.pop_front().filter(|_| !listing.truncated) {
            let mut found: Vec<_> = sieve
                .walk(&folder, Some(1))
                .filter(|entry| is_folder(entry) || sieve.includes(entry))
                .collect();
            sort(&mut found, order);
            listing.truncated = found.len() > limit;
            if listing.truncated && limit == 0 {
                break;
            }
            found.truncate(limit);
            limit -= found.len();
            let below = found.iter().filter(|entry| level < depth && is_folder(entry));
            pending.extend(below.map(|entry| (entry.path().to_owned(), level + 1)));
            let entries =
                found.iter().filter_map(|entry| Some(self.entry(entry.path(), &entry.metadata().ok()?)));
            listing.folders.push((self.workspace.shorten(&folder).into_owned(), entries.collect()));
        }
        Ok(listing)
    }

    /// Where a folder really is, and the names of the folders that can be entered from it. Dotted ones come last.
    pub fn subfolders(&self, path: &str) -> Result<(PathBuf, Vec<String>), Refusal> {
        let folder = self.folder(path)?;
        let is_open_folder = |entry: &fs::DirEntry| {
            entry.file_type().is_ok_and(|kind| !kind.is_file())
                && entry.path().to_str().is_some_and(|path| self.folder(path).is_ok())
        };
        let entries = fs::read_dir(&folder).map_err(Refusal::at(path))?.flatten().filter(is_open_folder);
        let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort_by_cached_key(|name| (name.starts_with('.'), name.to_lowercase()));
        Ok((folder, names))
    }
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

fn sort(entries: &mut [DirEntry], order: Order) {
    entries.sort_by_cached_key(|entry| entry.file_name().to_string_lossy().to_lowercase());
    match order {
        Order::FoldersFirst => entries.sort_by_key(|entry| !is_folder(entry)),
        Order::Name => {}
        Order::NameReversed => entries.reverse(),
        Order::Newest => entries
            .sort_by_cached_key(|entry| Reverse(entry.metadata().ok().and_then(|it| it.modified().ok()))),
        Order::Largest => entries.sort_by_cached_key(|entry| {
            Reverse(entry.metadata().ok().filter(|it| it.is_file()).map(|it| it.len()))
        }),
    }
}
