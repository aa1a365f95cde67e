//! Why a connection or a request did not go through, in words for both user and agent.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};

use super::credentials::SwapError;
use super::ruling::Concern;
use super::{Destination, DestinationError};
use crate::audit::AuditError;

pub type Failure = Box<dyn std::error::Error + Send + Sync>;
pub type Body = http_body_util::combinators::UnsyncBoxBody<Bytes, Failure>;

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(Failure::from).boxed_unsync()
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("DefenseClaw refused {} {}", .0.what, .0.remedy)]
    Judged(Concern),
    #[error("DefenseClaw allows {0}, but could not reach it: {1}")]
    Unreachable(Destination, io::Error),
    #[error("DefenseClaw refused the connection because {0}")]
    Unrecorded(#[from] Arc<AuditError>),
    #[error("DefenseClaw refused the connection because of one of its own files: {0}")]
    Unstored(io::Error),
}

impl Refusal {
    pub fn after_asking(concern: Concern, outcome: &str) -> Self {
        Self::Judged(Concern { what: format!("{} {outcome}", concern.what), ..concern })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("This is DefenseClaw's proxy. It takes CONNECT, and requests for a full http:// URL.")]
    NotForProxy,
    #[error("DefenseClaw refused the request: {0}.")]
    Destination(#[from] DestinationError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("DefenseClaw could not keep a secret outside the sandbox, and so stopped: {0}.")]
    Swap(#[from] SwapError),
    #[error("The server's reply was cut or malformed: {0}.")]
    Server(#[from] hyper::Error),
    /// The client has to see this as it would without us, for it knows whether to try again.
    #[error("the server closed a connection that was kept open")]
    Stale,
}

impl Problem {
    pub fn into_reply(self) -> Result<Response<Body>, Self> {
        let status = match self {
            Self::Stale => return Err(self),
            Self::NotForProxy | Self::Destination(_) => StatusCode::BAD_REQUEST,
            Self::Refused(Refusal::Judged(_)) => StatusCode::FORBIDDEN,
            Self::Server(_) | Self::Swap(_) | Self::Refused(_) => StatusCode::BAD_GATEWAY,
        };
        let mut reply = Response::new(whole(format!("{self}\n")));
        *reply.status_mut() = status;
        let text = HeaderValue::from_static("text/plain; charset=utf-8");
        reply.headers_mut().insert(header::CONTENT_TYPE, text);
        // No client shows the body of a refused CONNECT, but several show this.
        if let Ok(phrase) = ReasonPhrase::try_from(self.to_string()) {
            reply.extensions_mut().insert(phrase);
        }
        Ok(reply)
    }
}
