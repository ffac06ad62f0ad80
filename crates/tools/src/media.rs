//! Recognises images, and brings them within what every provider accepts.

use std::io::Cursor;

use image::codecs::gif::GifDecoder;
use image::codecs::jpeg::JpegEncoder;
use image::imageops::FilterType;
use image::metadata::Orientation;
use image::{
    AnimationDecoder, DynamicImage, GenericImageView, ImageDecoder, ImageError, ImageFormat, ImageReader,
    ImageResult, Limits, Rgb, RgbImage,
};

/// The longest side that providers take however many images a request has.
pub(crate) const FITTED_SIDE: u32 = 2000;
/// Under 5 MB once in base64.
const FITTED_BYTES: usize = 3_500_000;
const LONGEST_DECODED_SIDE: u32 = 32_768;
const MOST_DECODED_BYTES: u64 = 256 << 20;
const JPEG_QUALITY: u8 = 85;

/// The media type of a PNG, JPEG, GIF or WebP image, going by its first bytes.
pub fn sniff_media_type(bytes: &[u8]) -> Option<&'static str> {
    format_of(bytes).map(|format| format.to_mime_type())
}

/// An image and its media type as every provider accepts it: unchanged if possible, else scaled down. Blocks.
pub fn fit_image(bytes: Vec<u8>) -> Result<(Vec<u8>, &'static str), String> {
    let Encoded { bytes, format, .. } = Picture::decode(bytes)?.fit(FITTED_SIDE)?;
    Ok((bytes, format.to_mime_type()))
}

fn format_of(bytes: &[u8]) -> Option<ImageFormat> {
    use ImageFormat::{Gif, Jpeg, Png, WebP};
    image::guess_format(bytes).ok().filter(|format| matches!(format, Png | Jpeg | Gif | WebP))
}

/// A decoded image, turned upright.
pub(crate) struct Picture {
    pixels: DynamicImage,
    format: ImageFormat,
    /// The file, for as long as a model that is sent it would see these very pixels.
    original: Option<Vec<u8>>,
}

pub(crate) struct Encoded {
    pub(crate) bytes: Vec<u8>,
    pub(crate) format: ImageFormat,
    pub(crate) size: (u32, u32),
}

impl Picture {
    /// Decodes even an image that is small enough, because a damaged one would fail every later request.
    pub(crate) fn decode(bytes: Vec<u8>) -> Result<Self, String> {
        let format = format_of(&bytes).ok_or("it is not a PNG, JPEG, GIF or WebP image")?;
        Self::decode_as(format, bytes).map_err(|error| match error {
            ImageError::Limits(_) => "the image has too many pixels to decode".into(),
            error => format!("the image cannot be decoded: {error}"),
        })
    }

    fn decode_as(format: ImageFormat, bytes: Vec<u8>) -> ImageResult<Self> {
        let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
        reader.limits(limits());
        let mut decoder = reader.into_decoder()?;
        limits().reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
        let mut pixels = DynamicImage::from_decoder(decoder)?;
        pixels.apply_orientation(orientation);
        let is_faithful =
            orientation == Orientation::NoTransforms && !(format == ImageFormat::Gif && is_animated(&bytes)?);
        Ok(Self { pixels, format, original: is_faithful.then_some(bytes) })
    }

    pub(crate) fn size(&self) -> (u32, u32) {
        self.pixels.dimensions()
    }

    /// The part of a rectangle that lies inside the picture.
    pub(crate) fn crop(self, x: u32, y: u32, width: u32, height: u32) -> Self {
        Self { pixels: self.pixels.crop_imm(x, y, width, height), format: self.format, original: None }
    }

    /// Encodes the picture with no side over `side`, and smaller still if it would take too many bytes.
    pub(crate) fn fit(self, side: u32) -> Result<Encoded, String> {
        let Self { mut pixels, format, original } = self;
        if longest_side(&pixels) > side {
            pixels = scaled(&pixels, side);
        } else if let Some(bytes) = original.filter(|bytes| bytes.len() <= FITTED_BYTES) {
            return Ok(Encoded { bytes, format, size: pixels.dimensions() });
        }
        // Screenshots and diagrams stay sharp as PNG. Photographs are too large that way.
        let mut format = if format == ImageFormat::Jpeg { format } else { ImageFormat::Png };
        loop {
            let bytes =
                encode(&pixels, format).map_err(|error| format!("the image cannot be encoded: {error}"))?;
            match format {
                _ if bytes.len() <= FITTED_BYTES => {
                    return Ok(Encoded { bytes, format, size: pixels.dimensions() });
                }
                ImageFormat::Png => format = ImageFormat::Jpeg,
                _ => pixels = scaled(&pixels, longest_side(&pixels) * 3 / 4),
            }
        }
    }
}

fn limits() -> Limits {
    let mut limits = Limits::default();
    limits.max_image_width = Some(LONGEST_DECODED_SIDE);
    limits.max_image_height = Some(LONGEST_DECODED_SIDE);
    limits.max_alloc = Some(MOST_DECODED_BYTES);
    limits
}

fn is_animated(gif: &[u8]) -> ImageResult<bool> {
    let mut decoder = GifDecoder::new(Cursor::new(gif))?;
    decoder.set_limits(limits())?;
    Ok(decoder.into_frames().nth(1).is_some())
}

fn longest_side(pixels: &DynamicImage) -> u32 {
    pixels.width().max(pixels.height())
}

fn scaled(pixels: &DynamicImage, side: u32) -> DynamicImage {
    // Averaging boxes needs no buffer of floats, but leaves text ragged unless each box is several pixels.
    if longest_side(pixels) >= side * 2 {
        pixels.thumbnail(side, side)
    } else {
        pixels.resize(side, side, FilterType::Triangle)
    }
}

fn encode(pixels: &DynamicImage, format: ImageFormat) -> ImageResult<Vec<u8>> {
    let mut bytes = Vec::new();
    match format {
        ImageFormat::Jpeg => {
            JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY).encode_image(&on_white(pixels))?;
        }
        _ => pixels.write_to(Cursor::new(&mut bytes), format)?,
    }
    Ok(bytes)
}

/// JPEG has no transparency, and what lies under a clear pixel is usually black, like the text beside it.
fn on_white(pixels: &DynamicImage) -> RgbImage {
    RgbImage::from_fn(pixels.width(), pixels.height(), |x, y| {
        let [red, green, blue, alpha] = pixels.get_pixel(x, y).0.map(u16::from);
        Rgb([red, green, blue].map(|channel| (255 - (255 - channel) * alpha / 255) as u8))
    })
}
