//! The web console as static responses. `bundle/` is built from `console/` with `npm run bundle`, and is
//! committed so that building Myelin needs no Node.js.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header::*};

/// The page runs only its own scripts, reaches only its own server, and cannot turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

struct File {
    name: &'static str,
    media_type: &'static str,
    tag: &'static str,
    plain: &'static [u8],
    gzip: &'static [u8],
}

static FILES: &[File] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// Answers a `GET` of `path`. The console keeps its own routes in the fragment, so only `/` is a page.
pub fn respond(path: &str, asked: &HeaderMap) -> Option<Response<Bytes>> {
    let name = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let file = FILES.iter().find(|file| file.name == name)?;
    // The bundler puts a hash of the contents in the name of each script and style sheet.
    let is_hashed = name.ends_with(".js") || name.ends_with(".css");

    let mut response = Response::new(Bytes::new());
    let mut headers = vec![
        (CACHE_CONTROL, if is_hashed { "public, max-age=31536000, immutable" } else { "no-cache" }),
        (CONTENT_SECURITY_POLICY, POLICY),
        (CONTENT_TYPE, file.media_type),
        (ETAG, file.tag),
        (VARY, "Accept-Encoding"),
    ];
    if listed(asked, IF_NONE_MATCH).any(|tag| tag == file.tag) {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
    } else if listed(asked, ACCEPT_ENCODING).any(allows_gzip) {
        headers.push((CONTENT_ENCODING, "gzip"));
        *response.body_mut() = Bytes::from_static(file.gzip);
    } else {
        *response.body_mut() = Bytes::from_static(file.plain);
    }
    let headers = headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    Some(response)
}

fn listed(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}

fn allows_gzip(choice: &str) -> bool {
    let (coding, weight) = choice.split_once(';').unwrap_or((choice, ""));
    let weight = weight.split_once('=').and_then(|(_, weight)| weight.parse::<f32>().ok());
    coding.trim().eq_ignore_ascii_case("gzip") && weight != Some(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gzip_is_sent_only_to_those_who_take_it() {
        for (accepted, expected) in
            [("br, GZIP", true), ("gzip ; q=0.5", true), ("gzip;q=0.0, br", false), ("identity", false)]
        {
            let asked = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static(accepted))]);
            let page = respond("/", &asked).unwrap();
            assert_eq!(page.headers().contains_key(CONTENT_ENCODING), expected, "{accepted}");
            assert_eq!(page.body().starts_with(b"<!doctype html>"), !expected, "{accepted}");
        }
    }

    #[test]
    fn the_whole_console_is_under_200_kb_compressed() {
        let total: usize = FILES.iter().map(|file| file.gzip.len()).sum();
        assert!(total < 200_000, "{total} bytes");
    }
}
