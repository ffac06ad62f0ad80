//! The services as the debug channel shows them: a scope for each, and parameters for each method.

use prost_reflect::{FieldDescriptor, MethodDescriptor, ServiceDescriptor};
use serde::Serialize;

use super::DESCRIPTORS;
use crate::envelope::Reply;

/// From the widest to the narrowest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Scope {
    App,
    Session,
    Agent,
}

impl Scope {
    /// The narrowest whose fields every request of the service must have. An optional one is only a filter.
    pub(super) fn of(service: &ServiceDescriptor) -> Self {
        let requires = |method: MethodDescriptor, name| {
            method.input().get_field_by_name(name).is_some_and(|field| !field.supports_presence())
        };
        let fits = |scope: &Self| {
            scope.fields().iter().all(|name| service.methods().all(|method| requires(method, name)))
        };
        [Self::Agent, Self::Session].into_iter().find(fits).unwrap_or(Self::App)
    }

    /// The fields that a path of this scope supplies.
    pub(super) fn fields(self) -> &'static [&'static str] {
        match self {
            Self::App => &[],
            Self::Session => &["session_id"],
            Self::Agent => &["session_id", "agent_id"],
        }
    }

    /// The other fields, in the order of their numbers.
    pub(super) fn parameters(self, method: &MethodDescriptor) -> Vec<FieldDescriptor> {
        method.input().fields().filter(|field| !self.fields().contains(&field.name())).collect()
    }
}

#[derive(Serialize)]
pub(super) struct Channel {
    name: String,
    scope: Scope,
    domain: String,
    methods: Vec<Member>,
}

#[derive(Serialize)]
struct Member {
    name: String,
    kind: &'static str,
    arity: usize,
    params: String,
}

impl Member {
    fn new(method: &MethodDescriptor, scope: Scope) -> Self {
        let show = |field: &FieldDescriptor| {
            format!("{}: {:?}{}", field.name(), field.kind(), if field.is_list() { "[]" } else { "" })
        };
        let params: Vec<_> = if method.is_client_streaming() {
            vec![format!("...requests: {}", method.input().full_name())]
        } else {
            scope.parameters(method).iter().map(show).collect()
        };
        Self {
            name: method.name().to_owned(),
            kind: "method",
            arity: params.len(),
            params: params.join(", "),
        }
    }
}

pub(super) async fn list() -> Reply<Vec<Channel>> {
    let describe = |service: ServiceDescriptor| {
        let scope = Scope::of(&service);
        let methods = service.methods().map(|method| Member::new(&method, scope)).collect();
        Channel { name: service.name().to_owned(), scope, domain: service.package_name().to_owned(), methods }
    };
    let mut channels: Vec<_> = DESCRIPTORS.services().map(describe).collect();
    channels.sort_by(|one, other| one.name.cmp(&other.name));
    Reply::new(channels)
}
