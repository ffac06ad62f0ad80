//! A route: where it is, who may call it, and what its handler takes and gives.

use std::sync::Arc;

use axum::{
    extract::State,
    handler::Handler,
    http::{HeaderMap, Method},
    response::NoContent,
    routing::{MethodRouter, delete, get, patch, post, put},
};
use utoipa::ToSchema;

use super::{
    App,
    download::Download,
    extract::{Body, Path, Query},
    openapi::Signature,
    upload::Upload,
};
use crate::{
    access::{Caller, Need},
    envelope::{Created, Reply},
    error::Error,
};

/// What a handler returns, unless that is a file.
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

    pub(super) fn put<H, T: 'static, A>(path: &'static str, handler: H) -> Self
    where
        H: Handler<T, Arc<App>> + Endpoint<A>,
    {
        Self::new(Method::PUT, path, put(handler), H::describe)
    }

    pub(super) fn patch<H, T: 'static, A>(path: &'static str, handler: H) -> Self
    where
        H: Handler<T, Arc<App>> + Endpoint<A>,
    {
        Self::new(Method::PATCH, path, patch(handler), H::describe)
    }

    pub(super) fn delete<H, T: 'static, A>(path: &'static str, handler: H) -> Self
    where
        H: Handler<T, Arc<App>> + Endpoint<A>,
    {
        Self::new(Method::DELETE, path, delete(handler), H::describe)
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
impl Input for HeaderMap {}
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

impl Input for Upload {
    fn describe(signature: &mut Signature) {
        signature.takes_file = true;
    }
}

/// What a handler returns.
pub(super) trait Output {
    fn describe(signature: &mut Signature);
}

impl<T: ToSchema> Output for Outcome<T> {
    fn describe(signature: &mut Signature) {
        signature.data = signature.reference_to::<T>();
    }
}

impl<T: ToSchema> Output for Result<Created<T>, Error> {
    fn describe(signature: &mut Signature) {
        (signature.data, signature.creates) = (signature.reference_to::<T>(), true);
    }
}

impl Output for Result<NoContent, Error> {
    fn describe(signature: &mut Signature) {
        signature.gives_nothing = true;
    }
}

impl Output for Download {
    fn describe(signature: &mut Signature) {
        signature.gives_file = true;
    }
}

/// A handler whose arguments are the tuple `A`.
pub(super) trait Endpoint<A> {
    fn describe(signature: &mut Signature);
}

macro_rules! endpoint {
    ($($input:ident),*) => {
        impl<H, F, $($input: Input),*> Endpoint<($($input,)*)> for H
        where
            H: FnOnce($($input),*) -> F,
            F: Future<Output: Output>,
        {
            fn describe(signature: &mut Signature) {
                $($input::describe(signature);)*
                F::Output::describe(signature);
            }
        }
    };
}

endpoint!();
endpoint!(A);
endpoint!(A, B);
endpoint!(A, B, C);
endpoint!(A, B, C, D);
