//! The list's query string, and the page tokens that are tied to it.

use axum::{extract::FromRequestParts, http::request::Parts};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use myelin_proto::{ActivityStatus, Paging, Place, SessionOrder, SessionQuery};
use prost::Message;
use serde::{Deserialize, Serialize, de::value::StrDeserializer};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::{
    error::{Code, Error},
    rest::{fields::Text, openapi::Signature, route::Input},
};

const DEFAULT_PAGE: u32 = 50;
const DEFAULT_GROUP: u32 = 5;
const MAX_PAGE: u32 = 100;
const MAX_BRIEF_PAGE: u32 = 10_000;
const FINGERPRINT_BYTES: usize = 8;

#[derive(Deserialize, ToSchema)]
pub(super) struct ListQuery {
    /// Inclusive, in milliseconds.
    #[serde(rename = "meta.updated_after")]
    updated_after: Option<u64>,
    /// Inclusive, in milliseconds.
    #[serde(rename = "meta.updated_before")]
    updated_before: Option<u64>,
    #[serde(rename = "meta.archived", default)]
    #[schema(inline)]
    archived: Archived,
    #[serde(rename = "meta.has_prompt")]
    has_prompt: Option<bool>,
    #[serde(default)]
    #[schema(inline)]
    view: Layout,
    /// As `page_size`, for the sessions of each group.
    #[serde(rename = "group.page_size")]
    #[schema(minimum = 1, maximum = 10000, default = 5)]
    group_size: Option<u32>,
    #[serde(default)]
    #[schema(inline)]
    sort: Sort,
    /// `git` adds each workspace's branch.
    include: Option<String>,
    /// `id,archived` leaves out all else.
    fields: Option<String>,
    /// At most 100, unless `fields` is given.
    #[schema(minimum = 1, maximum = 10000, default = 50)]
    page_size: Option<u32>,
    #[schema(minimum = 1)]
    page: Option<u32>,
    page_token: Option<Text>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Archived {
    True,
    #[default]
    False,
    All,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Layout {
    #[default]
    Flat,
    ByWorkspace,
}

#[derive(Default, Deserialize, ToSchema)]
enum Sort {
    #[default]
    #[serde(rename = "meta.updated_at_desc")]
    UpdatedLast,
    #[serde(rename = "meta.updated_at_asc")]
    UpdatedFirst,
    #[serde(rename = "meta.created_at_desc")]
    CreatedLast,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[schema(as = v2::Status)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Approval,
    Question,
    Running,
    Failed,
    Idle,
}

impl From<ActivityStatus> for Status {
    fn from(status: ActivityStatus) -> Self {
        match status {
            ActivityStatus::Approval => Self::Approval,
            ActivityStatus::Question => Self::Question,
            ActivityStatus::Running => Self::Running,
            ActivityStatus::Failed => Self::Failed,
            ActivityStatus::Idle | ActivityStatus::Unspecified => Self::Idle,
        }
    }
}

impl From<Status> for ActivityStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Approval => Self::Approval,
            Status::Question => Self::Question,
            Status::Running => Self::Running,
            Status::Failed => Self::Failed,
            Status::Idle => Self::Idle,
        }
    }
}

/// The parameters that may come more than once, which `Query` cannot read.
#[derive(Default, ToSchema)]
pub(super) struct Repeated {
    #[schema(rename = "workspace.id")]
    workspace_ids: Vec<String>,
    #[schema(rename = "activity.status")]
    statuses: Vec<Status>,
}

impl<S: Sync> FromRequestParts<S> for Repeated {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        let mut found = Self::default();
        for (name, value) in form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()) {
            match &*name {
                "workspace.id" if value.is_empty() => return Err(Error::invalid(name, "must not be empty")),
                "workspace.id" => found.workspace_ids.push(value.into_owned()),
                "activity.status" => {
                    let status = Status::deserialize(StrDeserializer::<serde::de::value::Error>::new(&value));
                    let unknown =
                        |_| Error::invalid(name, "must be approval, question, running, failed or idle");
                    found.statuses.push(status.map_err(unknown)?);
                }
                _ => {}
            }
        }
        Ok(found)
    }
}

impl Input for Repeated {
    /// Adds to what the `Query` before it has described.
    fn describe(signature: &mut Signature) {
        let own = signature.schema_of::<Self>();
        for (name, schema) in own["properties"].as_object().into_iter().flatten() {
            signature.query.get_or_insert_default()["properties"][name] = schema.clone();
        }
    }
}

/// How much of each session is shown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Brief,
    Full,
    WithGit,
}

impl Detail {
    fn new(fields: Option<&str>, include: Option<&str>) -> Result<Self, Error> {
        fn words(list: Option<&str>) -> Vec<&str> {
            let mut words: Vec<_> =
                list.unwrap_or_default().split(',').map(str::trim).filter(|word| !word.is_empty()).collect();
            words.sort_unstable();
            words.dedup();
            words
        }
        match (&words(fields)[..], &words(include)[..]) {
            ([], []) => Ok(Self::Full),
            ([], ["git"]) => Ok(Self::WithGit),
            ([], _) => Err(Error::invalid("include", "can only be git")),
            (["archived", "id"], []) => Ok(Self::Brief),
            (["archived", "id"], _) => Err(Error::invalid("include", "cannot be given with fields")),
            _ => Err(Error::invalid("fields", "can only be id,archived")),
        }
    }

    fn size(self, field: &str, size: u32) -> Result<u32, Error> {
        let most = if self == Self::Brief { MAX_BRIEF_PAGE } else { MAX_PAGE };
        let refusal = || {
            Error::invalid(
                field,
                format!("must be from 1 to {MAX_PAGE}, or to {MAX_BRIEF_PAGE} with fields=id,archived"),
            )
        };
        Some(size).filter(|size| (1..=most).contains(size)).ok_or_else(refusal)
    }
}

/// A query that has been checked.
pub(super) struct Listing {
    pub query: SessionQuery,
    pub paging: Paging,
    /// Set in the view by workspace.
    pub group_size: Option<u32>,
    pub detail: Detail,
    is_numbered: bool,
}

impl Listing {
    pub(super) fn new(given: ListQuery, repeated: Repeated) -> Result<Self, Error> {
        let detail = Detail::new(given.fields.as_deref(), given.include.as_deref())?;
        let size = detail.size("page_size", given.page_size.unwrap_or(DEFAULT_PAGE))?;
        let group_size = match (&given.view, given.group_size) {
            (Layout::ByWorkspace, size) => {
                Some(detail.size("group.page_size", size.unwrap_or(DEFAULT_GROUP))?)
            }
            (Layout::Flat, Some(_)) => {
                return Err(Error::invalid("group.page_size", "needs view=by_workspace"));
            }
            (Layout::Flat, None) => None,
        };
        let skip = match (given.page, &given.page_token) {
            (Some(_), Some(_)) => return Err(Error::invalid("page", "cannot be given with page_token")),
            (Some(0), None) => return Err(Error::invalid("page", "counts from 1")),
            (page, _) => u64::from(page.unwrap_or(1) - 1) * u64::from(size),
        };
        let mut listing = Self {
            query: session_query(&given, repeated),
            paging: Paging { size, after: None, skip },
            group_size,
            detail,
            is_numbered: given.page.is_some(),
        };
        listing.paging.after =
            given.page_token.map(|token| listing.place_in(&String::from(token))).transpose()?;
        Ok(listing)
    }

    fn fingerprint(&self) -> Vec<u8> {
        let sizes = [self.paging.size, self.group_size.unwrap_or(0)].map(u32::to_le_bytes);
        let digest =
            Sha256::new().chain_update(sizes.as_flattened()).chain_update(self.query.encode_to_vec());
        digest.finalize()[..FINGERPRINT_BYTES].to_vec()
    }

    pub(super) fn token_for(&self, place: &Place) -> Option<String> {
        (!self.is_numbered)
            .then(|| BASE64_URL_SAFE_NO_PAD.encode([self.fingerprint(), place.encode_to_vec()].concat()))
    }

    fn place_in(&self, token: &str) -> Result<Place, Error> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).unwrap_or_default();
        let place = bytes.strip_prefix(&self.fingerprint()[..]).and_then(|place| Place::decode(place).ok());
        place.ok_or_else(|| {
            Error::new(Code::PageTokenMismatch, "page_token is not of this query; start again without it")
        })
    }
}

/// The same for the same filters in any order, since tokens are tied to its bytes.
fn session_query(given: &ListQuery, Repeated { mut workspace_ids, statuses }: Repeated) -> SessionQuery {
    let mut statuses: Vec<i32> =
        statuses.into_iter().map(|status| ActivityStatus::from(status).into()).collect();
    statuses.sort_unstable();
    workspace_ids.sort_unstable();
    let signed = |time: u64| i64::try_from(time).unwrap_or(i64::MAX);
    let order = match given.sort {
        Sort::UpdatedLast => SessionOrder::UpdatedDescending,
        Sort::UpdatedFirst => SessionOrder::UpdatedAscending,
        Sort::CreatedLast => SessionOrder::CreatedDescending,
    };
    SessionQuery {
        workspace_ids,
        statuses,
        updated_from_ms: given.updated_after.map(signed),
        updated_until_ms: given.updated_before.map(signed),
        archived: match given.archived {
            Archived::True => Some(true),
            Archived::False => Some(false),
            Archived::All => None,
        },
        has_prompt: given.has_prompt,
        order: order.into(),
    }
}
