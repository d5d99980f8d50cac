//! Serves the page and its routes, and nothing else: no request ever names a file.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use sha2::{Digest, Sha256};

use crate::Viewer;
use crate::page::Page;
use crate::routes::Refusal;

/// A socket that listens, and the token that every request needs.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    token: String,
}

struct Site {
    viewer: Viewer,
    html: String,
    policy: String,
    token: String,
    /// The name of this machine, if others can reach the server.
    host_name: Option<String>,
}

impl Server {
    /// Port 0 is any free one.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        let mut secret = [0; 18];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let token = BASE64_URL_SAFE_NO_PAD.encode(secret);
        Ok(Self { address: listener.local_addr()?, listener, token })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL to open.
    pub fn url(&self) -> String {
        let (port, token) = (self.address.port(), &self.token);
        match wavetap_topology::host_name().filter(|_| self.address.ip().is_unspecified()) {
            Some(host) => format!("http://{host}:{port}/?token={token}"),
            None => format!("http://{}/?token={token}", self.address),
        }
    }

    /// Serves requests until the process ends.
    pub fn serve(self, viewer: Viewer) -> io::Result<Infallible> {
        let page = Page::new();
        let site = Arc::new(Site {
            viewer,
            html: page.html(""),
            policy: page.policy() + "; frame-ancestors 'none'",
            token: self.token,
            host_name: wavetap_topology::host_name().filter(|_| !self.address.ip().is_loopback()),
        });
        self.listener.set_nonblocking(true)?;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().max_blocking_threads(8).build()?.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => _ = tokio::spawn(converse(stream, site.clone())),
                    // For example too many open files, which resolves as connections close.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        })
    }
}

async fn converse(stream: tokio::net::TcpStream, site: Arc<Site>) {
    _ = stream.set_nodelay(true);
    let service = service_fn(|request: Request<_>| {
        let (site, request) = (site.clone(), request.map(drop));
        tokio::task::spawn_blocking(move || site.respond(&request))
    });
    // A connection that fails is the browser's to report.
    let mut http = http1::Builder::new();
    _ = http.timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service).await;
}

impl Site {
    fn respond(&self, request: &Request<()>) -> Response<String> {
        let (status, content_type, body) = match self.content(request) {
            Ok((content_type, body)) => (StatusCode::OK, content_type, body),
            Err((status, message)) => (status, "text/plain; charset=utf-8", message),
        };
        Response::builder()
            .status(status)
            .header(header::CONTENT_TYPE, content_type)
            .header(header::CONTENT_SECURITY_POLICY, &self.policy)
            .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
            .header(header::REFERRER_POLICY, "no-referrer")
            .header(header::CACHE_CONTROL, "no-store")
            .body(body)
            .expect("valid headers")
    }

    fn content(
        &self,
        request: &Request<()>,
    ) -> Result<(&'static str, String), (StatusCode, String)> {
        let host = request.headers().get(header::HOST).map_or(&[][..], |host| host.as_bytes());
        if !Authority::try_from(host).is_ok_and(|host| self.is_called(host.host())) {
            let message = "The host name is not this server's. Use the URL that wavetap printed.";
            return Err((StatusCode::FORBIDDEN, message.to_owned()));
        }
        let query = request.uri().query().unwrap_or_default();
        let token = query.split('&').find_map(|pair| pair.strip_prefix("token="));
        // Comparing digests takes the same time however much of a guess is right.
        if token.map(Sha256::digest) != Some(Sha256::digest(&self.token)) {
            let message = "The token is missing or wrong. Use the whole URL that wavetap printed: \
                           it has a new token each time.";
            return Err((StatusCode::FORBIDDEN, message.to_owned()));
        }
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "The viewer is read-only.".to_owned()));
        }
        let answer = match request.uri().path() {
            "/" => return Ok(("text/html; charset=utf-8", self.html.clone())),
            path => (path.strip_prefix("/api/").ok_or(Refusal::NotFound))
                .and_then(|route| self.viewer.answer(route, query)),
        };
        answer.map(|json| ("application/json", json)).map_err(|refusal| match refusal {
            Refusal::NotFound => (StatusCode::NOT_FOUND, "There is nothing here.".to_owned()),
            Refusal::BadQuestion(message) => (StatusCode::BAD_REQUEST, message),
            Refusal::Failed(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        })
    }

    /// Guards against DNS rebinding: another site can point its own name at this machine, but
    /// cannot use an IP address or this machine's name. Any port is accepted, since a tunnel may
    /// change it.
    fn is_called(&self, host: &str) -> bool {
        let is_name = |name: &str| host.eq_ignore_ascii_case(name);
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || is_name("localhost")
            || self.host_name.as_deref().is_some_and(is_name)
    }
}
