//! The URL prefix under which a proxy shows the gateway.

use std::{fmt, str::FromStr};

use axum::{
    extract::Request,
    http::Uri,
    response::{IntoResponse, Redirect, Response},
};

/// Empty, or like `/team/agent`. It holds nothing that a URL or a page would have to escape.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BasePath(String);

impl FromStr for BasePath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let segments: Vec<_> = text.split('/').filter(|segment| !segment.is_empty()).collect();
        let is_plain = |segment: &&str| {
            !segment.starts_with('.')
                && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte))
        };
        if !segments.iter().all(is_plain) {
            return Err("must be a path such as /agent, made of letters, digits and - . _ ~");
        }
        // A request whose prefix the proxy has stripped would be stripped again.
        if matches!(segments.first(), Some(&("api" | "assets"))) {
            return Err("cannot start with /api or /assets");
        }
        Ok(Self(segments.iter().flat_map(|segment| ["/", segment]).collect()))
    }
}

impl fmt::Display for BasePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl BasePath {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the prefix off a request that has it. The bare prefix is answered with a redirect, which names no
    /// host, since only the proxy knows that.
    pub(super) fn strip(&self, request: &mut Request) -> Option<Response> {
        let target = request.uri().path_and_query().filter(|_| !self.is_empty())?;
        let rest = target.as_str().strip_prefix(&self.0)?;
        if rest.is_empty() || rest.starts_with('?') {
            return Some(Redirect::temporary(&format!("{self}/{rest}")).into_response());
        }
        if rest.starts_with('/') {
            *request.uri_mut() = rest.parse::<Uri>().ok()?;
        }
        None
    }

    /// Puts the prefix before each link of a page that starts at the root.
    pub(super) fn relink(&self, page: &str) -> String {
        ["src=\"/", "href=\"/", "src='/", "href='/"].iter().fold(page.to_owned(), |page, link| {
            let mut pieces = page.split(link);
            let first = pieces.next().unwrap_or_default().to_owned();
            pieces.fold(first, |page, rest| {
                let prefix = if rest.starts_with('/') { "" } else { &self.0 };
                page + link.trim_end_matches('/') + prefix + "/" + rest
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_taken_however_its_slashes_are_written() {
        for (given, expected) in [("", ""), ("/", ""), ("agent", "/agent"), ("//a/b/", "/a/b")] {
            assert_eq!(given.parse::<BasePath>().unwrap().0, expected);
        }
        for bad in ["https://example.com/a", "/a b", "/a/../b", "/\"><", "/api", "/a?b"] {
            assert!(bad.parse::<BasePath>().is_err(), "{bad}");
        }
    }

    #[test]
    fn only_whole_segments_are_stripped() {
        for (given, expected) in
            [("/agent/a?b=1", "/a?b=1"), ("/agent/", "/"), ("/agents/a", "/agents/a"), ("/a", "/a")]
        {
            let mut request = Request::get(given).body(Default::default()).unwrap();
            assert!(BasePath("/agent".into()).strip(&mut request).is_none());
            assert_eq!(request.uri(), expected);
        }
    }

    #[test]
    fn only_links_from_the_root_are_moved() {
        let page = r#"<a href="/"><img src='/a.png'><a href="//other.example/"><a href="b">"#;
        let expected = r#"<a href="/agent/"><img src='/agent/a.png'><a href="//other.example/"><a href="b">"#;
        assert_eq!(BasePath("/agent".into()).relink(page), expected);
    }
}
