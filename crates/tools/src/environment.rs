//! The variables that child processes get: the user's own, less anything secret.

use std::fmt;
use std::sync::Arc;

/// Shorter values are placeholders such as `none`, which occur by chance in paths and settings.
const SHORTEST_SECRET: usize = 8;

/// Commands break without these, so a placeholder key that happens to be part of one does not remove it.
const ESSENTIAL: &[&str] = &["PATH", "HOME", "PWD", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG", "TERM"];

/// A name is a credential's when one of its words ends like this (`NPM_TOKEN`, `PGPASSWORD`).
const SECRET_ENDINGS: &[&str] = &[
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "APIKEY",
    "CREDENTIAL",
    "CREDENTIALS",
];

/// These mean a credential only as the last word: `SSH_AUTH_SOCK` and `GIT_CONFIG_KEY_0` hold none.
const SECRET_LAST_WORDS: &[&str] =
    &["KEY", "KEYS", "PASS", "PWD", "PAT", "AUTH", "AUTHORIZATION", "COOKIE", "HEADERS", "DSN", "JWT"];

/// Variables for child processes, with secrets removed. Cheap to clone.
#[derive(Clone, Default)]
pub struct Environment {
    kept: Arc<Vec<(String, String)>>,
    removed: Arc<Vec<(String, String)>>,
}

impl Environment {
    /// Keeps the variables that neither look like credentials nor contain one of `secrets`.
    pub fn new(variables: impl IntoIterator<Item = (String, String)>, secrets: &[&str]) -> Self {
        let is_harmless = |(name, value): &(String, String)| {
            let is_passable = !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0');
            is_passable && (ESSENTIAL.contains(&name.as_str()) || !is_secret(name, value, secrets))
        };
        let (kept, removed) = variables.into_iter().partition(is_harmless);
        Self { kept: Arc::new(kept), removed: Arc::new(removed) }
    }

    /// The variables that were kept.
    pub fn variables(&self) -> &[(String, String)] {
        &self.kept
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        value_in(&self.kept, name)
    }

    /// Never for a name from a project's files, which the agent can write.
    pub(crate) fn get_even_if_secret(&self, name: &str) -> Option<&str> {
        self.get(name).or_else(|| value_in(&self.removed, name))
    }
}

fn value_in<'a>(variables: &'a [(String, String)], name: &str) -> Option<&'a str> {
    variables.iter().rfind(|(candidate, _)| candidate == name).map(|(_, value)| value.as_str())
}

impl fmt::Debug for Environment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.kept.iter().map(|(name, _)| name)).finish()
    }
}

fn is_secret(name: &str, value: &str, secrets: &[&str]) -> bool {
    let name = name.to_ascii_uppercase();
    let is_own_setting = name.starts_with("MYELIN_") || name.starts_with("KIMI_");
    is_own_setting
        || names_a_credential(&name)
        || secrets.iter().any(|secret| secret.len() >= SHORTEST_SECRET && value.contains(secret))
}

fn names_a_credential(name: &str) -> bool {
    let words = || name.split(|character: char| !character.is_ascii_alphanumeric());
    ["API_KEY", "ACCESS_KEY", "PRIVATE_KEY"].iter().any(|phrase| name.contains(phrase))
        || words().any(|word| SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending)))
        || words().next_back().is_some_and(|word| SECRET_LAST_WORDS.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_kept(name: &str, value: &str, secrets: &[&str]) -> bool {
        !Environment::new([(name.to_owned(), value.to_owned())], secrets).variables().is_empty()
    }

    #[test]
    fn credential_names_are_dropped() {
        let names = "OPENAI_API_KEY GITHUB_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD MYSQL_PWD STRIPE_KEY \
            npm_config__authToken OTEL_EXPORTER_OTLP_TRACES_HEADERS MYELIN_DATABASE KIMI_CODE_PASSWORD";
        for name in names.split_whitespace() {
            assert!(!is_kept(name, "value", &[]), "{name}");
        }
    }

    #[test]
    fn ordinary_names_are_kept() {
        let names = "PATH PWD OLDPWD SSH_AUTH_SOCK https_proxy XAUTHORITY GIT_AUTHOR_NAME GIT_ASKPASS \
            GIT_CONFIG_KEY_0 TOKENIZERS_PARALLELISM CARGO_HOME";
        for name in names.split_whitespace() {
            assert!(is_kept(name, "value", &[]), "{name}");
        }
    }

    #[test]
    fn a_known_secret_is_dropped_under_any_name() {
        assert!(!is_kept("CURL_FLAGS", "-H 'Bearer sk-12345678'", &["sk-12345678"]));
    }

    #[test]
    fn placeholder_secrets_remove_nothing() {
        assert!(is_kept("MANPATH", "/opt/x/none", &["", "x", "none"]));
        assert!(is_kept("PATH", "/opt/lm-studio/bin", &["lm-studio"]));
    }

    #[test]
    fn variables_that_exec_would_reject_are_dropped() {
        assert!(!is_kept("A=B", "value", &[]));
        assert!(!is_kept("A", "nul\0", &[]));
    }
}
