//! Makes errors fit to show, whatever a provider echoes in them.

use std::cmp::Reverse;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};

use crate::{Error, Model};

const MAX_MESSAGE_BYTES: usize = 1000;
/// A shorter value, such as a placeholder key, is hidden only where it is not part of a longer word.
const DISTINCTIVE_BYTES: usize = 8;

/// The credentials that went out with one request.
pub(crate) struct Secrets {
    values: Vec<SecretString>,
    url: Url,
}

impl Secrets {
    pub(super) fn of(model: &Model, url: &Url) -> Self {
        let values = model.api_key.iter().chain(model.headers.iter().map(|(_, value)| value));
        Self { values: values.cloned().collect(), url: url.clone() }
    }

    /// Gives the message its final form: the status, then one bounded line without credentials.
    pub(crate) fn scrub(&self, error: Error) -> Error {
        // Hiding comes first, or the cut could leave half a secret that no longer matches.
        let text = self.spellings().iter().fold(error.message, |text, secret| hide(&text, secret));
        let text = text.trim();
        let (kept, cut) = text.split_at(text.floor_char_boundary(MAX_MESSAGE_BYTES));
        let status = error.status.map(|status| status.to_string());
        let words = kept.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        let words = status.as_deref().into_iter().chain(words).chain((!cut.is_empty()).then_some("…"));
        Error { message: words.collect::<Vec<_>>().join(" "), ..error }
    }

    /// Every form in which a credential may come back, longest first.
    fn spellings(&self) -> Vec<String> {
        let mut all = Vec::new();
        for value in &self.values {
            let value = value.expose_secret().trim();
            // The token of `Bearer token` may be quoted alone.
            all.extend(value.split_once(' ').map(|(_, token)| token.trim().to_owned()));
            all.push(value.to_owned());
        }
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (user, password) = (self.url.username(), self.url.password().unwrap_or_default());
        let query = self.url.query().unwrap_or_default().split('&');
        for part in query.filter_map(|pair| Some(pair.split_once('=')?.1)).chain([user, password]) {
            all.extend([part.to_owned(), decode(part)]);
        }
        if !user.is_empty() || !password.is_empty() {
            all.push(BASE64_STANDARD.encode(format!("{}:{}", decode(user), decode(password))));
        }
        let in_json: Vec<_> = all.iter().map(|text| text.replace('\\', r"\\").replace('"', "\\\"")).collect();
        all.extend(in_json);
        all.retain(|text| !text.is_empty());
        all.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        all.dedup();
        all
    }
}

fn hide(text: &str, secret: &str) -> String {
    let in_word = |c: char| c.is_ascii_alphanumeric();
    let (mut hidden, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        if secret.len() >= DISTINCTIVE_BYTES
            || !(text[..start].ends_with(in_word) || text[end..].starts_with(in_word))
        {
            hidden.extend([&text[copied..start], "***"]);
            copied = end;
        }
    }
    hidden + &text[copied..]
}
