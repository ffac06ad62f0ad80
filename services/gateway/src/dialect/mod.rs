//! Renders the engine's events and timelines in each protocol. It keeps no state and does no I/O.

/// Declares an enum of JSON objects that are told apart by `type`, and gives it `name()` to read that tag.
/// The literals are matched as `tt`, because utoipa does not see a `literal` fragment in a serde attribute.
macro_rules! typed_objects {
    (
        $(#[$attribute:meta])*
        enum $enum:ident<$life:lifetime> in $case:tt { $($name:tt => $variant:ident $fields:tt,)* }
    ) => {
        #[derive(serde::Serialize, utoipa::ToSchema)]
        $(#[$attribute])*
        #[serde(tag = "type")]
        pub(crate) enum $enum<$life> {
            $(#[serde(rename = $name, rename_all = $case)] $variant $fields,)*
        }

        impl $enum<'_> {
            pub(crate) fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name,)*
                }
            }
        }
    };
}

pub(crate) mod ids;
mod notes;
mod status;
mod tasks;
pub(crate) mod transcript;
pub(crate) mod v1;
pub(crate) mod v3;
mod words;
