//! What a person types to call a command or a skill: `/name arguments`.

/// Begins the command of a skill, where skills share their names with other commands.
pub const SKILL_PREFIX: &str = "skill:";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SlashCommand<'a> {
    pub name: &'a str,
    pub arguments: &'a str,
}

impl<'a> SlashCommand<'a> {
    /// The name may be any word, so the caller decides whether it is a command or the start of a path.
    pub fn parse(text: &'a str) -> Option<Self> {
        let line = text.trim().strip_prefix('/')?;
        let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        (!name.is_empty()).then_some(Self { name, arguments: arguments.trim_start() })
    }

    /// The `NAME` of `/skill:NAME`.
    pub fn skill(&self) -> Option<&'a str> {
        self.name.strip_prefix(SKILL_PREFIX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_word_is_the_name_and_the_rest_keeps_its_lines() {
        let command = SlashCommand::parse("\n /skill:node.js\r\n one\n two \n").unwrap();
        assert_eq!((command.skill(), command.arguments), (Some("node.js"), "one\n two"));
        assert_eq!(SlashCommand::parse("/plan"), Some(SlashCommand { name: "plan", arguments: "" }));
        assert_eq!(["/", "/ plan", "see /plan"].map(SlashCommand::parse), [None; 3]);
    }
}
