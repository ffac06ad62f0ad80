//! Read shows CRLF as LF, so a pattern that was copied from it must match both.

use std::convert::Infallible;

use regex_syntax::ast::{self, Ast, Span};

/// Widens each line break that is outside brackets.
pub(super) fn with_either_line_ending(pattern: &str) -> String {
    let mut widened = pattern.to_owned();
    // The matcher says what is wrong with a pattern that does not parse.
    let Ok(tree) = ast::parse::Parser::new().parse(pattern) else { return widened };
    let Ok(breaks) = ast::visit(&tree, Breaks(Vec::new()));
    for Span { start, end } in breaks.into_iter().rev() {
        widened.replace_range(start.offset..end.offset, r"(?:\r?\n)");
    }
    widened
}

struct Breaks(Vec<Span>);

impl ast::Visitor for Breaks {
    type Output = Vec<Span>;
    type Err = Infallible;

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Infallible> {
        self.0.extend(matches!(node, Ast::Literal(literal) if literal.c == '\n').then(|| *node.span()));
        Ok(())
    }

    fn finish(self) -> Result<Vec<Span>, Infallible> {
        Ok(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_break_that_stands_for_itself_is_widened() {
        assert_eq!(with_either_line_ending("é\\n+b\n"), r"é(?:\r?\n)+b(?:\r?\n)");
        for pattern in [r"[^]\n]", r"\\n", "(?x)a\nb", r"(\n"] {
            assert_eq!(with_either_line_ending(pattern), pattern);
        }
    }
}
