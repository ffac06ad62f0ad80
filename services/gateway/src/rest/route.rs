//! A route: where it is, who may call it, and what its handler takes and gives.

use std::sync::Arc;

use axum::{
    extract::State,
    handler::Handler,
    http::Method,
    routing::{MethodRouter, get, post},
};
use utoipa::ToSchema;

use super::{
    App,
    extract::{Body, Path, Query},
    openapi::Signature,
};
use crate::{
    access::{Caller, Need},
    envelope::Reply,
    error::Error,
};

/// What every handler returns.
pub(super) type Outcome<T> = Result<Reply<T>, Error>;

pub(super) struct Route {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub need: Need,
    pub service: MethodRouter<Arc<App>>,
    /// Not called until somebody asks for the OpenAPI document.
    pub describe: fn(&mut Signature),
}

impl Route {
    pub(super) fn get<H, T: 'static, A>(path: &'static str, handler: H) -> Self
    where
        H: Handler<T, Arc<App>> + Endpoint<A>,
    {
        Self::new(Method::GET, path, get(handler), H::describe)
    }

    pub(super) fn post<H, T: 'static, A>(path: &'static str, handler: H) -> Self
    where
        H: Handler<T, Arc<App>> + Endpoint<A>,
    {
        Self::new(Method::POST, path, post(handler), H::describe)
    }

    fn new(
        method: Method,
        path: &'static str,
        service: MethodRouter<Arc<App>>,
        describe: fn(&mut Signature),
    ) -> Self {
        Self { method, path, summary: "", need: Need::Admin, service, describe }
    }

    /// Without this, the route is for admins.
    pub(super) fn needs(self, need: Need) -> Self {
        Self { need, ..self }
    }

    pub(super) fn summary(self, summary: &'static str) -> Self {
        Self { summary, ..self }
    }
}

/// An argument of a handler.
pub(super) trait Input {
    fn describe(_: &mut Signature) {}
}

impl Input for Caller {}
impl Input for State<Arc<App>> {}
impl<T> Input for Path<T> {}

impl<T: ToSchema> Input for Query<T> {
    fn describe(signature: &mut Signature) {
        signature.query = Some(signature.schema_of::<T>());
    }
}

impl<T: ToSchema> Input for Body<T> {
    fn describe(signature: &mut Signature) {
        signature.body = Some(signature.reference_to::<T>());
    }
}

/// A handler whose arguments are the tuple `A`.
pub(super) trait Endpoint<A> {
    fn describe(signature: &mut Signature);
}

macro_rules! endpoint {
    ($($input:ident),*) => {
        impl<H, F, T, $($input: Input),*> Endpoint<($($input,)*)> for H
        where
            H: FnOnce($($input),*) -> F,
            F: Future<Output = Outcome<T>>,
            T: ToSchema,
        {
            fn describe(signature: &mut Signature) {
                $($input::describe(signature);)*
                signature.data = signature.reference_to::<T>();
            }
        }
    };
}

endpoint!();
endpoint!(A);
endpoint!(A, B);
endpoint!(A, B, C);
