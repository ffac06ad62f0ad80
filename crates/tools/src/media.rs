//! Recognises media, and brings images within what every provider accepts.

pub fn sniff_media_type(_bytes: &[u8]) -> Option<&'static str> {
    None
}

pub fn fit_image(_bytes: Vec<u8>) -> Result<(Vec<u8>, &'static str), String> {
    Err("images are not supported yet".into())
}
