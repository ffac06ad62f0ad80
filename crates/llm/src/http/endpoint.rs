//! Base URLs, and the endpoints under them.

use reqwest::Url;

use crate::Error;

/// Checks that `url` can be a model's base URL. The message does not quote it, as it may hold credentials.
pub fn check_base_url(url: &str) -> Result<(), String> {
    parse(url).map(drop)
}

/// The URL of `path` under `base_url`. If that names no API version, `version` gives the one to add for its host.
pub(crate) fn endpoint(
    base_url: &str,
    path: &str,
    version: impl FnOnce(&str) -> Option<&'static str>,
) -> Result<Url, Error> {
    let mut url = parse(base_url).map_err(|why| Error::rejected(format!("the base URL {why}")))?;
    let base = url.path().trim_end_matches('/');
    let path = match version(url.host_str().unwrap_or_default()) {
        Some(version) if !has_version(base) => format!("{base}/{version}/{path}"),
        _ => format!("{base}/{path}"),
    };
    url.set_path(&path);
    Ok(url)
}

/// Only the end counts, as gateways have versions of their own further up. Vertex AI's comes before its publisher.
fn has_version(path: &str) -> bool {
    let last = path.rsplit('/').next().unwrap_or_default();
    matches!(last.as_bytes(), [b'v', b'0'..=b'9', ..]) || path.ends_with("/publishers/google")
}

fn parse(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Err(error) if text.contains("://") => Err(format!("is not a valid URL: {error}")),
        _ => Err("must start with http:// or https://".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_goes_under_the_base_and_before_the_query() {
        for (base, expected) in [
            ("http://localhost:8080", "http://localhost:8080/chat"),
            (" https://a.example/v1/\r\n", "https://a.example/v1/chat"),
            ("https://a.example/v1?api-version=1", "https://a.example/v1/chat?api-version=1"),
        ] {
            assert_eq!(endpoint(base, "chat", |_| None).unwrap().as_str(), expected);
        }
    }

    #[test]
    fn a_bad_base_url_is_explained_without_being_quoted() {
        for url in ["", "localhost:8080/v1", "a.example/v1", "ftp://a.example"] {
            assert_eq!(check_base_url(url).unwrap_err(), "must start with http:// or https://");
        }
        let error = check_base_url("http://me:hunter2@a.example:port").unwrap_err();
        assert_eq!(error, "is not a valid URL: invalid port number");
    }
}
