//! Parses bash, and notices where the tree cannot be taken at its word.
//!
//! The grammar was made for editors. It takes some characters for blanks that bash does not, and it leaves
//! some substitutions as plain text. Whatever is not known to be read as bash reads it counts as opaque.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::Clarity::{self, Opaque, Plain, SideEffects};
use super::word::{Word, text};

/// Recovering from errors can take far longer than parsing.
const LONGEST_PARSE: Duration = Duration::from_secs(2);

pub(super) fn parse(source: &str) -> Option<Tree> {
    // The scanner hands whole code points to C's `isdigit`. To bash, all beyond ASCII is part of a word.
    let mut ascii: Vec<_> = source.bytes().map(|byte| if byte.is_ascii() { byte } else { b'%' }).collect();
    // It also drops the dash of `python3 - <<EOF`. Words are read from `source`, so any letter can stand in.
    for (index, _) in source.match_indices(" - <<") {
        ascii[index + 1] = b'%';
    }
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let started = Instant::now();
    let mut in_time = |_: &ParseState| {
        if started.elapsed() < LONGEST_PARSE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut in_time);
    parser.parse_with_options(&mut |offset, _| ascii.get(offset..).unwrap_or_default(), None, Some(options))
}

pub(super) fn check_whole(root: Node<'_>, source: &str) -> Clarity {
    let has_odd_blanks = source.contains(['\r', '\x0B', '\x0C']);
    // Bash removes a continuation before it looks for words, even from the middle of `$(`.
    let has_split_word =
        source.match_indices("\\\n").any(|(index, _)| !source[..index].ends_with([' ', '\t']));
    // Arithmetic, `test -v` and `printf -v` run a substitution in an array's index even if it was quoted.
    let has_live_index = source.contains("[$(") || source.contains("[`");
    let margins = [source.get(..root.start_byte()), source.get(root.end_byte()..)];
    let is_all_read = margins.iter().all(|margin| margin.is_some_and(is_blank));
    opaque_if(root.has_error() || has_odd_blanks || has_split_word || has_live_index || !is_all_read)
}

/// How much one node, leaving aside what is inside its children, takes away from a line's clarity.
pub(super) fn check(node: Node<'_>, children: &[Node<'_>], source: &str) -> Clarity {
    let written = text(node, source);
    let gaps = || gaps(node, children, source);
    let own = match node.kind() {
        "``" => Opaque,
        _ if !node.is_named() => Plain,
        "heredoc_body" | "heredoc_content" | "heredoc_start" | "heredoc_end" | "raw_string" => return Plain,
        "heredoc_redirect" => return check_heredoc(node, children, source),
        "string" => return opaque_if(gaps().any(has_substitution)),
        "string_content" => opaque_if(has_substitution(written)),
        "word" | "extglob_pattern" => opaque_if(has_unescaped(written, |rest| rest.starts_with(SEPARATORS))),
        "regex" => opaque_if(has_substitution(written) || written.contains([';', '&', '\n', '<', '>'])),
        "ansi_c_string" => opaque_if(written.contains("\\'")),
        "simple_expansion" => opaque_if(written.contains(['\\', ' ', '\t', '\n'])),
        "comment" => {
            let before = source.get(..node.start_byte()).unwrap_or_default();
            opaque_if(!before.is_empty() && !before.ends_with([' ', '\t', '\n', ';']))
        }
        "command" | "declaration_command" | "unset_command" => check_command(children, source),
        "command_substitution" => check_substitution(written),
        "expansion" => return check_expansion(written),
        "file_redirect" => check_redirect(node, children, source),
        // To bash, `[` is an ordinary command, which ends at the first operator.
        "test_command" if !written.starts_with("[[") && written.contains(['|', '&', ';', '\n']) => Opaque,
        "compound_statement" if written.starts_with("((") => SideEffects,
        "program"
        | "list"
        | "pipeline"
        | "subshell"
        | "compound_statement"
        | "negated_command"
        | "redirected_statement"
        | "if_statement"
        | "elif_clause"
        | "else_clause"
        | "while_statement"
        | "do_group"
        | "case_statement"
        | "case_item"
        | "command_name"
        | "concatenation"
        | "number"
        | "brace_expression"
        | "process_substitution"
        | "herestring_redirect"
        | "file_descriptor"
        | "variable_assignment"
        | "variable_name"
        | "special_variable_name" => Plain,
        // Loops over a variable, functions, tests and arithmetic can all change what a later command means.
        _ => SideEffects,
    };
    own.max(opaque_if(!children.is_empty() && !gaps().all(is_blank)))
}

const SEPARATORS: [char; 11] = [' ', '\t', '\n', ';', '&', '|', '<', '>', '(', ')', '`'];

fn opaque_if(condition: bool) -> Clarity {
    if condition { Opaque } else { Plain }
}

/// The text of a node that belongs to none of these children.
fn gaps<'a>(node: Node<'_>, children: &[Node<'_>], source: &'a str) -> impl Iterator<Item = &'a str> {
    let starts = [node.start_byte()].into_iter().chain(children.iter().map(Node::end_byte));
    let ends = children.iter().map(Node::start_byte).chain([node.end_byte()]);
    starts.zip(ends).map(|(start, end)| source.get(start..end).unwrap_or_default())
}

/// A continuation with no blank beside it joins two words, which the grammar leaves apart.
fn is_blank(gap: &str) -> bool {
    let joined = gap.replace("\\\n", "");
    gap.is_empty() || (!joined.is_empty() && joined.trim_ascii().is_empty())
}

fn has_unescaped(text: &str, is_special: impl Fn(&str) -> bool) -> bool {
    let mut is_escaped = false;
    text.char_indices().any(|(index, letter)| {
        let is_found = !is_escaped && is_special(&text[index..]);
        is_escaped = !is_escaped && letter == '\\';
        is_found
    })
}

fn has_substitution(text: &str) -> bool {
    has_unescaped(text, |rest| ["`", "$(", "$[", "${"].iter().any(|opening| rest.starts_with(opening)))
}

fn check_command(children: &[Node<'_>], source: &str) -> Clarity {
    let clarity = children.windows(2).map(|pair| {
        let gap = source.get(pair[0].end_byte()..pair[1].start_byte()).unwrap_or_default();
        let is_one_word = gap.is_empty() && !pair[1].kind().ends_with("_redirect");
        opaque_if(is_one_word || gap.replace("\\\n", "").contains('\n') || pair[1].kind() == "regex")
    });
    clarity.max().unwrap_or(Plain)
}

/// Bash finds the closing backquote and removes escapes before it parses what is between.
fn check_substitution(written: &str) -> Clarity {
    let inside = written.trim_start_matches(['$', ' ', '\t']).strip_prefix('`');
    opaque_if(inside.is_some_and(|inside| inside.strip_suffix('`').unwrap_or(inside).contains(['`', '\\'])))
}

fn check_expansion(written: &str) -> Clarity {
    let inside = written.trim_ascii_start().trim_start_matches("${").trim_end_matches('}');
    if inside.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_') {
        return Plain;
    }
    // An operator may assign, and what follows it has quoting rules of its own.
    opaque_if(inside.contains(['(', '`', '\'', '\\']) || inside.ends_with("@P")).max(SideEffects)
}

fn check_redirect(node: Node<'_>, children: &[Node<'_>], source: &str) -> Clarity {
    let operator = children.iter().find(|child| !child.is_named()).map_or("", |child| child.kind());
    let targets: Vec<_> = node
        .children_by_field_name("destination", &mut node.walk())
        .map(|word| Word::new(word, source))
        .collect();
    // `{name}>file` stores the descriptor in a variable.
    let assigns = source.get(..node.start_byte()).is_some_and(|before| before.ends_with('}'));
    let is_harmless = match (operator, targets.as_slice()) {
        // The grammar files a command's later arguments under the redirection.
        (_, [_, _, ..]) | ("<&-" | ">&-", [_]) => return Opaque,
        (_, []) => true,
        (_, [target]) if !target.is_fixed => false,
        (_, [target]) if target.value == "/dev/null" => true,
        ("<&" | ">&", [target]) => target.value.parse::<u8>().is_ok(),
        // Bash opens a connection for `/dev/tcp/…`.
        ("<", [target]) => !target.value.starts_with("/dev/"),
        _ => false,
    };
    if is_harmless && !assigns { Plain } else { SideEffects }
}

fn check_heredoc(node: Node<'_>, children: &[Node<'_>], source: &str) -> Clarity {
    let child = |kind| children.iter().copied().find(|child| child.kind() == kind);
    let (Some(start), Some(body), Some(end)) =
        (child("heredoc_start"), child("heredoc_body"), child("heredoc_end"))
    else {
        return Opaque;
    };
    let opening = text(start, source);
    let unquoted = ['\'', '"'].iter().find_map(|&quote| opening.strip_prefix(quote)?.strip_suffix(quote));
    let delimiter = unquoted.or_else(|| opening.strip_prefix('\\')).unwrap_or(opening);
    let is_simple = delimiter.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-.".contains(letter));

    // Bash ends the body at the first line that is the delimiter and nothing else.
    let rest = source.get(start.end_byte()..).unwrap_or_default();
    let (head, lines) = rest.split_once('\n').unwrap_or((rest, ""));
    let indent: &[char] = if child("<<-").is_some() { &['\t'] } else { &[] };
    let mut offset = start.end_byte() + head.len();
    let closing = lines.split('\n').find_map(|line| {
        offset += 1 + line.len();
        (line.trim_start_matches(indent) == delimiter).then_some(offset)
    });
    let is_delimited = is_simple
        && closing == Some(end.end_byte())
        && head.chars().next().is_none_or(|next| SEPARATORS.contains(&next))
        && node.child_by_field_name("argument").is_none();

    // What the grammar made of the body's first line is not always in the body's node.
    let after_head = start.end_byte() + head.len();
    let is_in_body = |child: &Node<'_>| child.end_byte() <= after_head || [body, end].contains(child);
    let parts: Vec<_> =
        body.children(&mut body.walk()).filter(|part| part.kind() != "heredoc_content").collect();
    let is_expanded = delimiter == opening;
    let hides_commands = is_expanded
        && (text(body, source).contains("\\\n") || gaps(body, &parts, source).any(has_substitution));
    let is_all_read = children.iter().all(is_in_body) && gaps(node, children, source).all(is_blank);
    opaque_if(!is_delimited || hides_commands || !is_all_read)
}
