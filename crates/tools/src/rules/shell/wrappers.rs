//! Looks through programs whose job is to run another, such as `sudo`, `xargs` and `bash -c`.

use super::word::{self, Word};

const SHELLS: &[&str] = &["ash", "bash", "dash", "fish", "ksh", "runuser", "sh", "su", "zsh"];
/// Each with the number of operands that come before its command.
const WRAPPERS: &[(&str, usize)] = &[
    ("builtin", 0),
    ("busybox", 0),
    ("chroot", 1),
    ("chrt", 1),
    ("command", 0),
    ("coproc", 1),
    ("doas", 0),
    ("env", 0),
    ("exec", 0),
    ("flock", 1),
    ("ionice", 0),
    ("nice", 0),
    ("nohup", 0),
    ("setsid", 0),
    ("stdbuf", 0),
    ("strace", 0),
    ("sudo", 0),
    ("taskset", 1),
    ("time", 0),
    ("timeout", 1),
    ("unshare", 0),
    ("watch", 0),
    ("xargs", 0),
];
const MOST_LAUNCHES: usize = 64;

pub(super) enum Launch<'a> {
    /// `has_more` if further arguments are added as it runs.
    Program {
        words: &'a [Word<'a>],
        has_more: bool,
    },
    Script(String),
    Unknown,
}

/// The command itself, and whatever it may start.
pub(super) fn launches<'a>(words: &'a [Word<'a>]) -> Vec<Launch<'a>> {
    let mut launches = Vec::new();
    let mut pending = vec![(words, false)];
    while let Some((words, has_more)) = pending.pop() {
        let Some((name, arguments)) = words.split_first() else { continue };
        if launches.len() >= MOST_LAUNCHES {
            launches.push(Launch::Unknown);
            break;
        }
        launches.push(Launch::Program { words, has_more });
        match name.program() {
            "command" if arguments.first().is_some_and(|flag| matches!(&*flag.value, "-v" | "-V")) => {}
            "alias" | "hash" if !arguments.is_empty() => launches.push(Launch::Unknown),
            "eval" => launches.push(script(without_separator(arguments))),
            "trap" => launches.extend(without_separator(arguments).chunks(1).next().map(script)),
            "source" | "." => launches.extend(script_file(without_separator(arguments).first())),
            "find" => pending.extend(find_actions(arguments).map(|words| (words, true))),
            program if SHELLS.contains(&program) => launches.extend(shell_input(arguments, has_more)),
            program => {
                let Some(&(_, operands)) = WRAPPERS.iter().find(|(name, _)| *name == program) else {
                    continue;
                };
                let starts = command_starts(arguments, operands);
                // `env -S`, `flock -c` and `watch` take a whole line as one word.
                let leading = &arguments[..starts.last().map_or(arguments.len(), |last| last + 1)];
                let is_line = |word: &Word<'_>| {
                    word.value.contains([' ', '\t', '\n', ';']) && !(program == "env" && is_assignment(word))
                };
                if leading.iter().any(is_line) || (has_more && starts.is_empty()) {
                    launches.push(Launch::Unknown);
                }
                pending.extend(
                    starts.iter().map(|&start| (&arguments[start..], has_more || program == "xargs")),
                );
            }
        }
    }
    launches
}

/// Where a wrapper's command may start. The word after an option may be its value or the command: both count.
fn command_starts(arguments: &[Word<'_>], mut operands: usize) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut follows_option = false;
    for (index, word) in arguments.iter().enumerate() {
        let is_option = word.value.starts_with('-');
        if !is_option && !is_assignment(word) {
            starts.push(index);
            match operands.checked_sub(1) {
                _ if follows_option => {}
                Some(fewer) => operands = fewer,
                None => break,
            }
        }
        follows_option = is_option;
    }
    starts
}

fn is_assignment(word: &Word<'_>) -> bool {
    word.value.contains('=') && !word.value.starts_with('-')
}

fn without_separator<'a>(arguments: &'a [Word<'a>]) -> &'a [Word<'a>] {
    &arguments[usize::from(arguments.first().is_some_and(|word| word.value == "--"))..]
}

fn find_actions<'a>(arguments: &'a [Word<'a>]) -> impl Iterator<Item = &'a [Word<'a>]> {
    arguments.split(|word| matches!(&*word.value, ";" | "+")).filter_map(|words| {
        let is_action = |word: &Word<'_>| matches!(&*word.value, "-exec" | "-execdir" | "-ok" | "-okdir");
        words.iter().position(is_action).map(|action| &words[action + 1..])
    })
}

fn shell_input<'a>(arguments: &[Word<'_>], has_more: bool) -> Vec<Launch<'a>> {
    let is_option = |word: &Word<'_>| word.value.starts_with(['-', '+']);
    let is_inline = |word: &Word<'_>| {
        word.value == "--command"
            || (is_option(word) && !word.value.starts_with("--") && word.value.contains('c'))
    };
    let Some(flag) = arguments.iter().position(is_inline) else {
        // With an option in front, the first operand may be that option's value and the script on stdin.
        let flags =
            arguments.iter().take_while(|word| matches!(&*word.value, "-e" | "-n" | "-u" | "-x")).count();
        return script_file(arguments.get(flags).filter(|word| !is_option(word))).into_iter().collect();
    };
    let rest = &arguments[flag + 1..];
    let mut launches: Vec<_> = match rest.first() {
        Some(first) if !is_option(first) && !arguments[flag].value.contains(['o', 'O']) => {
            vec![script(&rest[..1])]
        }
        _ => rest.chunks(1).map(script).collect(),
    };
    // `xargs` and `find` can put their input into the script.
    if has_more {
        launches.push(Launch::Unknown);
    }
    launches
}

fn script<'a>(words: &[Word<'_>]) -> Launch<'a> {
    if words.iter().all(|word| word.is_fixed) { Launch::Script(word::join(words)) } else { Launch::Unknown }
}

/// A script in a file is a program like any other. One that arrives through a pipe is part of the line.
fn script_file<'a>(file: Option<&Word<'_>>) -> Option<Launch<'a>> {
    let is_file =
        |word: &Word<'_>| word.is_fixed && !word.value.contains("/dev/") && !word.value.contains("/proc/");
    (!file.is_some_and(is_file)).then_some(Launch::Unknown)
}
