//! Base URLs, and the endpoints under them.

use reqwest::Url;

use crate::Error;

/// Checks that `url` can be a model's base URL. The message does not quote it, as it may hold credentials.
pub fn check_base_url(url: &str) -> Result<(), String> {
    parse(url).map(drop)
}

pub(crate) fn endpoint(base_url: &str, path: &str) -> Result<Url, Error> {
    let mut url = parse(base_url).map_err(|why| Error::rejected(format!("the base URL {why}")))?;
    url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
    Ok(url)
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
            assert_eq!(endpoint(base, "chat").unwrap().as_str(), expected);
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
