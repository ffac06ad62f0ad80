//! Both ends of the connection between a device and a relay.
//!
//! The device dials a WebSocket, since that passes any proxy, and then *serves* HTTP/2 inside it. Each request
//! that reaches the relay is one stream, and a client's own WebSocket is an extended `CONNECT`.

mod address;
mod bodies;
pub mod device;
mod identity;
pub mod relay;
mod transport;

use axum::http::{HeaderName, HeaderValue};

pub use address::{Addressing, Domain, RelayUrl};
pub use identity::{DeviceId, RelayCredential};
pub use transport::MAX_STREAMS;

/// Where on a relay a device dials.
pub const PATH: &str = "/tunnel";

/// Names the version of all that this crate sends.
const SUBPROTOCOL: HeaderValue = HeaderValue::from_static("myelin-tunnel.1");
/// From the device: the secret from which its id derives.
const DEVICE_SECRET: HeaderName = HeaderName::from_static("myelin-device-secret");
/// From the relay, unless it tells devices apart by path.
const RELAY_DOMAIN: HeaderName = HeaderName::from_static("myelin-relay-domain");
