//! The timeline pages that were rendered last. A session's viewers tend to ask for the same one.

use std::{any::type_name, num::NonZeroUsize, sync::Arc};

use lru::LruCache;
use myelin_proto::{GetTimelineRequest, GetTimelineResponse};
use parking_lot::Mutex;
use serde_json::value::RawValue;

use crate::{
    access::Caller,
    envelope::{Rendered, Reply},
    error::Error,
};

const MOST_PAGES: NonZeroUsize = NonZeroUsize::new(32).expect("is not zero");
const LARGEST_PAGE: usize = 256 << 10;

/// The page's type, which stands for its dialect, and the read that it was made of.
type Key = (&'static str, GetTimelineRequest);

struct Kept {
    revision: String,
    json: Box<RawValue>,
}

pub(crate) struct RecentPages(Mutex<LruCache<Key, Arc<Kept>>>);

impl Default for RecentPages {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MOST_PAGES)))
    }
}

impl RecentPages {
    /// The engine is asked every time, with the caller's credential, so a page is never stale or given to
    /// someone who may not read it. `render` must depend on nothing but the request and its response.
    pub(super) async fn reply<T>(
        &self,
        caller: &Caller,
        request: GetTimelineRequest,
        render: impl FnOnce(&GetTimelineResponse) -> Result<Rendered<T>, Error>,
    ) -> Result<Reply<T>, Error> {
        let key = (type_name::<T>(), request.clone());
        let kept = self.0.lock().get(&key).cloned();
        let known_revision = kept.as_ref().map(|kept| kept.revision.clone()).unwrap_or_default();
        let request = GetTimelineRequest { known_revision, ..request };
        let page = caller.engine.sessions().get_timeline(request).await?.into_inner();
        if let Some(kept) = kept.filter(|_| page.state.is_none()) {
            return Ok(Reply::of_json(&kept.json));
        }
        let json = render(&page)?.json;
        let reply = Reply::of_json(&json);
        if json.get().len() <= LARGEST_PAGE {
            self.0.lock().put(key, Arc::new(Kept { revision: page.revision, json }));
        }
        Ok(reply)
    }
}
