//! Reports for people: the main agent's text on one stream, and all the activity around it on another.

use std::collections::HashMap;
use std::env;
use std::io::{self, BufWriter, IsTerminal, Stderr, Stdout, Write};

use myelin_proto::{MAIN_AGENT, Question};

use super::printable::{exact, prose};
use super::{Ending, Outcome, Report, plan};

/// How much of one tool call's output is shown.
const OUTPUT_BYTES: usize = 8 << 10;
const GUTTER: &str = "    ";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Style {
    Plain,
    Bold,
    Dim,
    Added,
    Removed,
}

/// What left the cursor in the middle of a line.
#[derive(PartialEq)]
enum Open {
    Answer,
    /// Indented text, with a key for its source.
    Aside(String),
    Prompt,
}

pub(crate) struct Terminal<Answers, Activity> {
    answers: Answers,
    activity: Activity,
    colour: bool,
    open: Option<Open>,
    /// The main agent's text that is on the screen, from its latest step.
    shown: String,
    /// After a retry: how much of `shown` the new attempt has said again, word for word.
    repeated: Option<usize>,
    /// Bytes of output so far, for each running call that has had any.
    streamed: HashMap<String, usize>,
}

impl Terminal<BufWriter<Stdout>, BufWriter<Stderr>> {
    pub(crate) fn standard() -> Self {
        let plain = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|name| name == "dumb");
        let colour = io::stderr().is_terminal() && !plain;
        Self { colour, ..Self::new(BufWriter::new(io::stdout()), BufWriter::new(io::stderr())) }
    }
}

impl<Answers: Write, Activity: Write> Terminal<Answers, Activity> {
    fn new(answers: Answers, activity: Activity) -> Self {
        let (shown, streamed) = Default::default();
        Self { answers, activity, colour: false, open: None, shown, repeated: None, streamed }
    }

    pub(crate) fn show(&mut self, report: &Report) -> io::Result<()> {
        match report {
            Report::Submitted { queued: false, .. } | Report::Settled { elsewhere_by: None, .. } => Ok(()),
            Report::Submitted { .. } => self.line(Style::Dim, "Queued behind the session's running turn."),
            Report::Step { agent, .. } if agent == MAIN_AGENT && self.repeated.is_none() => self.end_answer(),
            Report::Step { .. } => Ok(()),
            Report::Text { agent, text } if agent == MAIN_AGENT => self.answer(text),
            Report::Text { agent, text } | Report::Thinking { agent, text } => self.aside(agent, agent, text),
            Report::Retry { agent, reason, delay_ms } => {
                if agent == MAIN_AGENT {
                    self.repeated = Some(0);
                }
                let wait = match delay_ms {
                    0 => String::new(),
                    _ => format!(" in {:.1} s", *delay_ms as f64 / 1000.0),
                };
                self.line(Style::Dim, &format!("{}Retrying{wait}: {}", label(agent), exact(reason)))
            }
            Report::ToolStarted { agent, name, plan, .. } => {
                self.end_answer()?;
                self.line(
                    Style::Bold,
                    &format!("{}• {} {}", label(agent), exact(name), plan::summary(plan)),
                )?;
                self.lines(plan::todos(plan))
            }
            Report::ToolOutput { agent, id, text } => self.output(agent, id, text),
            Report::ToolFinished { agent, id, name, output, is_error } => {
                let streamed = self.streamed.remove(&format!("{agent}/{id}")).is_some();
                if !is_error {
                    return Ok(());
                }
                // What ended a call that has been showing its output is in the result's last line.
                let mut lines = output.lines().filter(|line| !line.trim().is_empty());
                let cause = if streamed { lines.next_back() } else { lines.next() }.unwrap_or("failed");
                let cause = exact(&cause[..cause.floor_char_boundary(OUTPUT_BYTES)]);
                self.line(Style::Removed, &format!("{}✗ {}: {cause}", label(agent), exact(name)))
            }
            Report::Approval { agent, tool, plan, .. } => {
                self.end_answer()?;
                self.line(Style::Bold, &format!("{}? {} needs approval", label(agent), exact(tool)))?;
                self.lines(plan::in_full(plan))
            }
            Report::Question { agent, question, .. } => self.question(agent, question),
            Report::Settled { state, elsewhere_by: Some(name), .. } => {
                self.line(Style::Dim, &format!("Already {state} elsewhere, by {}.", exact(name)))
            }
            Report::Notice { message } => self.line(Style::Dim, &prose(message)),
            Report::Warning { agent, message } => {
                self.line(Style::Removed, &format!("{}! {}", label(agent), exact(message)))
            }
            Report::Result(outcome) => self.result(outcome),
        }
    }

    /// Leaves the cursor after `prompt`, unless it is there already.
    pub(crate) fn prompt(&mut self, prompt: &str) -> io::Result<()> {
        if self.open != Some(Open::Prompt) {
            self.start_line()?;
            self.styled(Style::Bold, &exact(prompt))?;
            self.open = Some(Open::Prompt);
        }
        Ok(())
    }

    /// Notes that the prompt was answered. `unechoed` is the answer, if the terminal has not shown it.
    pub(crate) fn answered(&mut self, unechoed: Option<&str>) -> io::Result<()> {
        self.open = None;
        unechoed.map_or(Ok(()), |line| writeln!(self.activity, "{}", exact(line)))
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.answers.flush()?;
        self.activity.flush()
    }

    /// Text cannot be taken back, so a retried step adds only what differs from the void attempt.
    fn answer(&mut self, text: &str) -> io::Result<()> {
        let Some(repeated) = self.repeated.take() else { return self.write_answer(text) };
        let expected = &self.shown[repeated..];
        if let Some(new) = text.strip_prefix(expected) {
            self.write_answer(new)
        } else if expected.starts_with(text) {
            self.repeated = Some(repeated + text.len());
            Ok(())
        } else {
            let restarted = [&self.shown[..repeated], text].concat();
            self.end_answer()?;
            self.write_answer(&restarted)
        }
    }

    fn write_answer(&mut self, text: &str) -> io::Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        if self.open != Some(Open::Answer) {
            self.start_line()?;
            self.activity.flush()?;
        }
        self.shown.push_str(text);
        self.open = (!text.ends_with('\n')).then_some(Open::Answer);
        self.answers.write_all(prose(text).as_bytes())
    }

    fn end_answer(&mut self) -> io::Result<()> {
        if !self.shown.is_empty() && !self.shown.ends_with('\n') {
            self.activity.flush()?;
            self.answers.write_all(b"\n")?;
        }
        self.open.take_if(|open| *open == Open::Answer);
        self.shown.clear();
        self.repeated = None;
        Ok(())
    }

    fn output(&mut self, agent: &str, id: &str, text: &str) -> io::Result<()> {
        let source = format!("{agent}/{id}");
        let streamed = self.streamed.entry(source.clone()).or_default();
        let Some(room) = OUTPUT_BYTES.checked_sub(*streamed) else { return Ok(()) };
        *streamed += text.len();
        self.aside(agent, &source, &text[..text.floor_char_boundary(room)].replace("\r\n", "\n"))?;
        if text.len() > room {
            self.line(Style::Dim, &format!("{}{GUTTER}… the rest is not shown", label(agent)))?;
        }
        Ok(())
    }

    /// Streams dim, indented text, which cannot be mistaken for a line of Myelin's own.
    fn aside(&mut self, agent: &str, source: &str, text: &str) -> io::Result<()> {
        for piece in prose(text).split_inclusive('\n') {
            if !matches!(&self.open, Some(Open::Aside(open)) if open == source) {
                self.start_line()?;
                self.styled(Style::Dim, &format!("{}{GUTTER}", label(agent)))?;
                self.open = Some(Open::Aside(source.to_owned()));
            }
            self.styled(Style::Dim, piece.trim_end_matches('\n'))?;
            if piece.ends_with('\n') {
                self.start_line()?;
            }
        }
        Ok(())
    }

    fn question(&mut self, agent: &str, question: &Question) -> io::Result<()> {
        self.end_answer()?;
        let text = prose(&question.text).replace('\n', "\n  ");
        self.line(Style::Bold, &format!("{}? {text}", label(agent)))?;
        let options = (1..).zip(&question.options);
        self.lines(
            options
                .map(|(number, option)| plan::choice(number, &option.label, &option.description))
                .collect(),
        )
    }

    fn result(&mut self, outcome: &Outcome) -> io::Result<()> {
        self.end_answer()?;
        let cause = prose(outcome.error.as_deref().unwrap_or_default());
        match outcome.status {
            Ending::Completed => self.start_line()?,
            Ending::Failed => self.line(Style::Removed, &format!("myelin: the turn failed: {cause}"))?,
            Ending::Cancelled => self.line(Style::Removed, "myelin: the turn was cancelled")?,
            Ending::Blocked => {
                self.line(Style::Removed, &format!("myelin: a hook refused the prompt: {cause}"))?
            }
            Ending::Error => self.line(Style::Removed, &format!("myelin: {cause}"))?,
        }
        match &outcome.session_id {
            Some(id) => self.line(Style::Dim, &format!("Session {}", exact(id))),
            None => Ok(()),
        }
    }

    fn lines(&mut self, lines: plan::Lines) -> io::Result<()> {
        lines.iter().try_for_each(|(style, line)| self.line(*style, line))
    }

    /// `line` must be printable already.
    fn line(&mut self, style: Style, line: &str) -> io::Result<()> {
        self.start_line()?;
        self.styled(style, line)?;
        self.activity.write_all(b"\n")
    }

    /// Makes way for activity. Both streams usually share a screen, so their order has to hold.
    fn start_line(&mut self) -> io::Result<()> {
        self.answers.flush()?;
        self.open.take().map_or(Ok(()), |_| self.activity.write_all(b"\n"))
    }

    fn styled(&mut self, style: Style, text: &str) -> io::Result<()> {
        let code = match style {
            Style::Bold if self.colour => 1,
            Style::Dim if self.colour => 2,
            Style::Removed if self.colour => 31,
            Style::Added if self.colour => 32,
            _ => return self.activity.write_all(text.as_bytes()),
        };
        write!(self.activity, "\x1b[{code}m{text}\x1b[0m")
    }
}

fn label(agent: &str) -> String {
    if agent == MAIN_AGENT { String::new() } else { format!("  [{}] ", exact(agent)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(reports: &[Report]) -> (String, String) {
        let mut terminal = Terminal::new(Vec::new(), Vec::new());
        reports.iter().for_each(|report| terminal.show(report).unwrap());
        (String::from_utf8(terminal.answers).unwrap(), String::from_utf8(terminal.activity).unwrap())
    }

    fn text(text: &str) -> Report {
        Report::Text { agent: MAIN_AGENT.into(), text: text.into() }
    }

    fn step() -> Report {
        Report::Step { agent: MAIN_AGENT.into(), number: 1 }
    }

    fn retry() -> Report {
        Report::Retry { agent: MAIN_AGENT.into(), reason: "busy".into(), delay_ms: 500 }
    }

    #[test]
    fn only_the_main_agents_text_is_an_answer() {
        let thinking = Report::Thinking { agent: MAIN_AGENT.into(), text: "hm\nso".into() };
        let delegated = Report::Text { agent: "agent-0".into(), text: "found\n".into() };
        let (answers, activity) = render(&[step(), thinking, text("a\x1b"), step(), delegated, text("b")]);
        assert_eq!(answers, "a\\u{1b}\nb");
        assert_eq!(activity, "    hm\n    so\n  [agent-0]     found\n");
    }

    #[test]
    fn a_retry_that_says_the_same_is_not_repeated() {
        let reports =
            [text("one 界"), retry(), step(), text("on"), retry(), step(), text("one "), text("界 two")];
        assert_eq!(render(&reports).0, "one 界 two");
    }

    #[test]
    fn a_retry_that_says_something_else_starts_on_a_new_line() {
        let reports = [text("one two"), retry(), step(), text("one "), text("three")];
        assert_eq!(render(&reports).0, "one two\none three");
    }

    #[test]
    fn a_flood_of_output_is_cut_once() {
        let flood = Report::ToolOutput { agent: MAIN_AGENT.into(), id: "c".into(), text: "界".repeat(2000) };
        let (_, activity) = render(&vec![flood; 5]);
        assert_eq!(activity, format!("    {}\n    … the rest is not shown\n", "界".repeat(OUTPUT_BYTES / 3)));
    }
}
