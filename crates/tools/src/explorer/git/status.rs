//! Reads the output of `git status --porcelain=v2 --branch -z` and of `--numstat`.

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// `None` when HEAD is detached.
    pub branch: Option<String>,
    pub ahead: u32,
    pub behind: u32,
    /// By path from the workspace's root. An untracked folder's ends in a slash.
    pub changes: Vec<(String, Change)>,
    pub additions: u64,
    pub deletions: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Modified,
    Added,
    Deleted,
    Renamed,
    Untracked,
    Conflicted,
}

impl Status {
    /// Git's paths start at the top of the work tree, and the workspace is at `prefix`.
    pub(super) fn parse(records: &str, counts: &str, prefix: &str) -> Self {
        let mut status = Self::default();
        let mut records = records.split_terminator('\0');
        while let Some(record) = records.next() {
            let Some((kind, rest)) = record.split_once(' ') else { continue };
            let has = |letter| rest.bytes().take(2).any(|state| state == letter);
            let (change, fields_before_path) = match kind {
                "1" if has(b'D') => (Change::Deleted, 7),
                "1" if has(b'A') => (Change::Added, 7),
                "1" => (Change::Modified, 7),
                "2" => {
                    let _old_path = records.next();
                    (if has(b'R') { Change::Renamed } else { Change::Added }, 8)
                }
                "u" => (Change::Conflicted, 9),
                "?" => (Change::Untracked, 0),
                _ => {
                    status.read_header(rest);
                    continue;
                }
            };
            let path = rest.splitn(fields_before_path + 1, ' ').nth(fields_before_path);
            status
                .changes
                .extend(path.and_then(|path| Some((path.strip_prefix(prefix)?.to_owned(), change))));
        }
        for line in counts.lines() {
            // A binary file has hyphens.
            let mut numbers = line.split('\t').map(|number| number.parse().unwrap_or(0));
            status.additions += numbers.next().unwrap_or(0);
            status.deletions += numbers.next().unwrap_or(0);
        }
        status
    }

    fn read_header(&mut self, header: &str) {
        if let Some(branch) = header.strip_prefix("branch.head ").filter(|branch| *branch != "(detached)") {
            self.branch = Some(branch.to_owned());
        } else if let Some((ahead, behind)) =
            header.strip_prefix("branch.ab +").and_then(|both| both.split_once(" -"))
        {
            (self.ahead, self.behind) = (ahead.parse().unwrap_or(0), behind.parse().unwrap_or(0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Change::*, *};

    #[test]
    fn every_kind_of_record_is_read() {
        let records = [
            "# branch.head topic",
            "# branch.ab +2 -13",
            "1 .M N... 100644 100644 100644 aa aa app/two words",
            "1 AD N... 000000 100644 000000 00 aa app/gone",
            "2 R. N... 100644 100644 100644 aa aa R100 app/new",
            "? app/old",
            "u UU N... 100644 100644 100644 100644 aa bb cc app/both",
            "? app/line\nbreak",
        ];
        let status = Status::parse(&records.join("\0"), "3\t1\ta\n-\t-\tb.png\n4\t0\tc\n", "app/");
        let changes = [
            ("two words", Modified),
            ("gone", Deleted),
            ("new", Renamed),
            ("both", Conflicted),
            ("line\nbreak", Untracked),
        ];
        let changes = changes.map(|(path, change)| (path.to_owned(), change)).into();
        let branch = Some("topic".to_owned());
        assert_eq!(status, Status { branch, ahead: 2, behind: 13, changes, additions: 7, deletions: 1 });
    }
}
