//! A caller's secret in the form in which it travels: a bearer `authorization` header.

use std::fmt;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};

const SCHEME: &str = "Bearer ";

/// A token or password, ready to be sent. `Debug` does not show it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Credential(HeaderValue);

impl Credential {
    /// `None` if `secret` holds a character that a header cannot carry, such as a line break.
    pub fn new(secret: &str) -> Option<Self> {
        let mut value = HeaderValue::from_bytes([SCHEME, secret].concat().as_bytes()).ok()?;
        value.set_sensitive(true);
        Some(Self(value))
    }

    /// The secret that a request bears, if it bears one.
    pub fn of(headers: &HeaderMap) -> Option<&[u8]> {
        let (scheme, secret) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(SCHEME.len())?;
        let secret = secret.trim_ascii();
        (scheme.eq_ignore_ascii_case(SCHEME.as_bytes()) && !secret.is_empty()).then_some(secret)
    }

    /// That of a request, to be passed on.
    pub fn borne_by(headers: &HeaderMap) -> Option<Self> {
        Self::new(str::from_utf8(Self::of(headers)?).ok()?)
    }

    pub(crate) fn add_to(&self, headers: &mut HeaderMap) {
        headers.insert(AUTHORIZATION, self.0.clone());
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Credential").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_in_any_script_survives_the_trip() {
        let credential = Credential::new("pässwort 密码").unwrap();
        let mut headers = HeaderMap::new();
        credential.add_to(&mut headers);
        assert_eq!(Credential::of(&headers), Some("pässwort 密码".as_bytes()));
        assert_eq!(format!("{credential:?}"), "Credential(..)");
        assert!(Credential::new("two\nlines").is_none());
    }

    #[test]
    fn only_a_bearer_with_a_secret_counts() {
        for (header, secret) in [("bearer  abc", Some("abc")), ("Basic abcd", None), ("Bearer ", None)] {
            let headers = HeaderMap::from_iter([(AUTHORIZATION, HeaderValue::from_static(header))]);
            assert_eq!(Credential::of(&headers), secret.map(str::as_bytes), "{header}");
        }
    }
}
