//! ReadMediaFile, and fitting images to the providers' limits.

use std::io::Cursor;

use image::codecs::gif::GifEncoder;
use image::codecs::jpeg::JpegEncoder;
use image::{Frame, GenericImageView, ImageEncoder, ImageFormat, Rgb, RgbImage, Rgba, RgbaImage};
use myelin_tools::{Risk, fit_image, sniff_media_type};
use rand::{Rng, SeedableRng};
use serde_json::json;

use crate::scene::Scene;

fn encode(image: &RgbImage, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Vec::new();
    image.write_to(&mut Cursor::new(&mut bytes), format).unwrap();
    bytes
}

/// Each pixel's red is its column, as far as a byte goes.
fn ramp(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
    encode(&RgbImage::from_fn(width, height, |x, _| Rgb([x as u8, 0, 0])), format)
}

fn size(bytes: &[u8]) -> (u32, u32) {
    image::load_from_memory(bytes).unwrap().dimensions()
}

#[test]
fn a_small_image_is_left_alone() {
    for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP] {
        let bytes = ramp(20, 10, format);
        assert_eq!(sniff_media_type(&bytes), Some(format.to_mime_type()));
        assert_eq!(fit_image(bytes.clone()), Ok((bytes, format.to_mime_type())));
    }
    assert_eq!(sniff_media_type(b"BMW and P1 are not images"), None);
}

#[test]
fn a_wide_image_is_scaled_in_proportion() {
    for (width, height, fitted) in [(2500, 10, (2000, 8)), (8000, 8, (2000, 2)), (9000, 1, (2000, 1))] {
        let (bytes, media_type) = fit_image(ramp(width, height, ImageFormat::Png)).unwrap();
        assert_eq!((size(&bytes), media_type), (fitted, "image/png"));
    }
}

#[test]
fn a_heavy_image_becomes_a_jpeg() {
    let mut noise = RgbImage::new(1100, 1100);
    rand::rngs::StdRng::seed_from_u64(1).fill_bytes(&mut noise);
    let (bytes, media_type) = fit_image(encode(&noise, ImageFormat::Png)).unwrap();
    assert!(media_type == "image/jpeg" && bytes.len() <= 3_500_000);
}

#[test]
fn a_photograph_is_turned_upright_and_an_animation_is_stilled() {
    let mut photograph = Vec::new();
    let mut encoder = JpegEncoder::new(&mut photograph);
    // One TIFF entry: orientation 6, a quarter turn.
    encoder
        .set_exif_metadata(b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0".into())
        .unwrap();
    encoder.encode_image(&RgbImage::new(16, 8)).unwrap();
    assert_eq!(size(&fit_image(photograph).unwrap().0), (8, 16));

    let mut animation = Vec::new();
    let frames = [0, 255].map(|red| Frame::new(RgbaImage::from_pixel(2, 2, Rgba([red, 0, 0, 255]))));
    GifEncoder::new(&mut animation).encode_frames(frames).unwrap();
    assert_eq!(fit_image(animation).unwrap().1, "image/png");
}

#[test]
fn what_cannot_be_shown_is_refused() {
    assert!(fit_image(b"<svg/>".into()).unwrap_err().contains("not a PNG"));
    assert!(
        fit_image(ramp(200, 200, ImageFormat::Png)[..80].into()).unwrap_err().contains("cannot be decoded")
    );
    let mut vast = ramp(2, 2, ImageFormat::Gif);
    vast[6..10].copy_from_slice(&[0x30, 0x75, 0x30, 0x75]);
    assert!(fit_image(vast).unwrap_err().contains("too many pixels"));
}

#[tokio::test]
async fn the_tool_scales_crops_and_keeps_full_resolution() {
    let scene = Scene::new();
    scene.put("shots/a.png", ramp(2500, 10, ImageFormat::Png));
    let scaled = scene.run("ReadMediaFile", json!({ "path": "shots/a.png" })).await;
    assert_eq!(scaled.output, "shots/a.png is 2500x10 pixels. It is shown scaled down to 2000x8.");
    assert_eq!((&*scaled.media[0].name, &*scaled.media[0].media_type), ("a.png", "image/png"));

    let full = scene.run("ReadMediaFile", json!({ "path": "shots/a.png", "full_resolution": true })).await;
    assert_eq!(full.media[0].bytes, scene.get("shots/a.png"));

    let region =
        |x| json!({ "path": "shots/a.png", "region": { "x": x, "y": 5, "width": 30, "height": u32::MAX } });
    let part =
        image::load_from_memory(&scene.run("ReadMediaFile", region(100)).await.media[0].bytes).unwrap();
    assert_eq!((part.dimensions(), part.get_pixel(0, 0)[0]), ((30, 5), 100));
    scene.fails("ReadMediaFile", region(2500), "outside the image").await;

    scene.put("wide.png", ramp(8001, 1, ImageFormat::Png));
    scene
        .fails("ReadMediaFile", json!({ "path": "wide.png", "full_resolution": true }), "smaller region")
        .await;
}

#[tokio::test]
async fn the_tool_is_guarded_like_read() {
    let scene = Scene::new();
    assert_eq!(scene.plan("ReadMediaFile", json!({ "path": "a.png" })).unwrap().risk, Risk::Read);
    assert_eq!(scene.plan("ReadMediaFile", json!({ "path": "../a.png" })).unwrap().risk, Risk::SensitiveRead);
    scene.fails("ReadMediaFile", json!({ "path": scene.key }), "protected").await;
}
