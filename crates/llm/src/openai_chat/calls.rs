//! Sorts tool-call fragments into calls.
//!
//! OpenAI gives each fragment its call's `index`, and the first one the id and name. Other servers leave
//! out, repeat, reuse or delay any of the three, so no one of them can be trusted alone.

use serde::de::IgnoredAny;

use crate::Error;
use crate::output::Batch;

/// Keeps the search for a fragment's call short.
const MAX_CALLS: usize = 1024;

/// One entry of a chunk's `tool_calls`. An empty string stands for a field that was not given.
pub(super) struct Fragment<'a> {
    pub(super) index: Option<i64>,
    pub(super) id: Option<&'a str>,
    pub(super) name: &'a str,
    pub(super) arguments: &'a str,
    pub(super) signature: Option<String>,
}

#[derive(Default)]
pub(super) struct Calls {
    calls: Vec<Call>,
    announced: usize,
}

#[derive(Default)]
struct Call {
    index: Option<i64>,
    id: Option<String>,
    name: String,
    arguments: String,
    /// Held only until the call is announced.
    signature: Option<String>,
    /// Set on announcement, which waits for the first arguments so that a late id or the rest of a name
    /// can still arrive.
    ordinal: Option<usize>,
}

impl Calls {
    pub(super) fn add(&mut self, fragment: Fragment<'_>, out: &mut Batch) -> Result<(), Error> {
        let position = match self.find(&fragment) {
            Some(position) if !self.calls[position].is_followed_by(&fragment) => position,
            _ => self.open(fragment.index, out)?,
        };
        let call = &mut self.calls[position];
        let arguments = if call.is_repeated_by(&fragment) { "" } else { fragment.arguments };
        call.arguments.push_str(arguments);
        if let Some(ordinal) = call.ordinal {
            out.call_arguments(ordinal, arguments);
            if let Some(signature) = fragment.signature {
                out.call_signature(ordinal, signature);
            }
            return Ok(());
        }
        call.id = call.id.take().or_else(|| fragment.id.map(str::to_owned));
        call.signature = fragment.signature.or(call.signature.take());
        call.name.push_str(fragment.name.strip_prefix(call.name.as_str()).unwrap_or(fragment.name));
        if !call.arguments.is_empty() {
            self.announce(position, out);
        }
        Ok(())
    }

    /// Announces the calls that never got arguments, and returns how many calls there are.
    pub(super) fn complete(&mut self, out: &mut Batch) -> Result<usize, Error> {
        if self.calls.iter().any(|call| call.name.is_empty() && !call.arguments.is_empty()) {
            return Err(Error::connection("the reply holds a tool call without a name"));
        }
        (0..self.calls.len()).for_each(|position| self.announce(position, out));
        Ok(self.announced)
    }

    /// The call that `fragment` would continue: the latest with its id, or else the latest at its index.
    fn find(&self, fragment: &Fragment<'_>) -> Option<usize> {
        let at_index = |call: &Call| fragment.index.is_none() || call.index == fragment.index;
        let latest = |matches: &dyn Fn(&Call) -> bool| self.calls.iter().rposition(matches);
        latest(&|call| call.has_id(fragment.id) && at_index(call)).or_else(|| latest(&at_index)).or_else(
            || {
                // Bare arguments at an unknown index: some servers number fragments rather than calls.
                let is_bare = fragment.name.is_empty() && !fragment.arguments.is_empty();
                let last =
                    self.calls.last().filter(|call| fragment.id.is_none() || call.has_id(fragment.id))?;
                (is_bare && !last.has_whole_arguments()).then(|| self.calls.len() - 1)
            },
        )
    }

    fn open(&mut self, index: Option<i64>, out: &mut Batch) -> Result<usize, Error> {
        let position = self.calls.len();
        if position == MAX_CALLS {
            return Err(Error::rejected(format!("the reply holds more than {MAX_CALLS} tool calls")));
        }
        // Keeps a call that has no arguments in its place.
        if let Some(previous) = position.checked_sub(1) {
            self.announce(previous, out);
        }
        self.calls.push(Call { index, ..Call::default() });
        Ok(position)
    }

    fn announce(&mut self, position: usize, out: &mut Batch) {
        let call = &mut self.calls[position];
        if call.ordinal.is_some() || call.name.is_empty() {
            return;
        }
        let ordinal = *call.ordinal.insert(self.announced);
        self.announced += 1;
        out.call_start(call.id.clone(), call.name.clone());
        out.call_arguments(ordinal, &call.arguments);
        if let Some(signature) = call.signature.take() {
            out.call_signature(ordinal, signature);
        }
    }
}

impl Call {
    fn has_id(&self, id: Option<&str>) -> bool {
        id.is_some() && self.id.as_deref() == id
    }

    /// Whether `fragment`, though it points at this call, starts another.
    fn is_followed_by(&self, fragment: &Fragment<'_>) -> bool {
        let named = !fragment.name.is_empty();
        if self.id.is_some() && fragment.id.is_some() && !self.has_id(fragment.id) {
            // Unless it only adds to unfinished arguments: some servers make up an id for each fragment.
            return named || fragment.arguments.is_empty() || self.has_whole_arguments();
        }
        if !named || self.name.is_empty() || self.is_repeated_by(fragment) {
            return false;
        }
        if fragment.name != self.name {
            let may_be_rest_of_name =
                self.ordinal.is_none() && (fragment.index.is_some() || self.has_id(fragment.id));
            return !may_be_rest_of_name;
        }
        fragment.arguments.trim_start().starts_with('{') && self.has_whole_arguments()
    }

    /// Whether `fragment` is the finished call over again, as some servers send it in their last chunk.
    fn is_repeated_by(&self, fragment: &Fragment<'_>) -> bool {
        self.has_id(fragment.id)
            && fragment.name == self.name
            && fragment.arguments == self.arguments
            && self.has_whole_arguments()
    }

    fn has_whole_arguments(&self) -> bool {
        self.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }
}
