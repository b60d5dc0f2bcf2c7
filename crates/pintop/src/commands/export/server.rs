//! HTTP for a scraper. One thread serves every client without waiting for any, and their number,
//! time and memory are bounded.

use std::{cell::RefCell, collections::VecDeque, convert::Infallible, io, rc::Rc, time::Duration};

use http_body_util::Full;
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{ALLOW, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use rustix::process::{Resource, getrlimit};
use tokio::{
    net::{TcpListener, TcpStream},
    task::{self, JoinHandle, LocalSet},
    time,
};

/// One more takes the place of the oldest.
const MOST_CLIENTS: usize = 128;
const LONGEST_REQUEST: usize = 16 << 10;
/// To send a request and take the answer.
const MAX_WAIT: Duration = Duration::from_secs(30);

type Metrics = Rc<RefCell<dyn FnMut() -> Bytes>>;

/// Returns only if it cannot start.
pub fn serve(
    listener: std::net::TcpListener,
    metrics: impl FnMut() -> Bytes + 'static,
) -> io::Result<Infallible> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let metrics = Rc::new(RefCell::new(metrics));
    LocalSet::new().block_on(&runtime, async {
        Ok(accept(TcpListener::from_std(listener)?, metrics).await)
    })
}

async fn accept(listener: TcpListener, metrics: Metrics) -> Infallible {
    let mut clients: VecDeque<JoinHandle<()>> = VecDeque::new();
    // Reading the node takes descriptors too, and without them it would seem empty.
    let room = getrlimit(Resource::Nofile)
        .current
        .map_or(MOST_CLIENTS, |most| MOST_CLIENTS.min(most as usize / 2));
    loop {
        let accepted = listener.accept().await;
        clients.retain(|client| !client.is_finished());
        // An error means that descriptors or memory have run out, and closing a client frees both.
        if accepted.is_err() || clients.len() >= room {
            match clients.pop_front() {
                Some(oldest) => oldest.abort(),
                None => time::sleep(Duration::from_millis(100)).await,
            }
        }
        clients
            .extend(accepted.map(|(stream, _)| task::spawn_local(attend(stream, metrics.clone()))));
        // Or a flood could push a client out before its request had been read.
        task::yield_now().await;
    }
}

async fn attend(stream: TcpStream, metrics: Metrics) {
    let service = service_fn(|request| std::future::ready(answer(&request, &metrics)));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(LONGEST_REQUEST)
        .serve_connection(TokioIo::new(stream), service);
    // A client that fails harms only itself, and must not be able to fill the log.
    let _ = time::timeout(MAX_WAIT, connection).await;
}

fn answer(
    request: &Request<Incoming>,
    metrics: &Metrics,
) -> hyper::http::Result<Response<Full<Bytes>>> {
    let pointer = Bytes::from_static(b"pintop's metrics are at /metrics\n");
    let (status, body) = match request.uri().path() {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            (StatusCode::METHOD_NOT_ALLOWED, pointer)
        }
        "/metrics" => (StatusCode::OK, metrics.borrow_mut()()),
        "/" => (StatusCode::OK, pointer),
        _ => (StatusCode::NOT_FOUND, pointer),
    };
    Response::builder()
        .status(status)
        .header(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")
        .header(X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(ALLOW, "GET, HEAD")
        .body(Full::new(body))
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        net::{SocketAddr, TcpListener, TcpStream},
    };

    use super::{Bytes, LONGEST_REQUEST, MOST_CLIENTS, serve};

    /// More than the kernel buffers, so that a client that does not read leaves the server with
    /// some.
    const SIZE: usize = 16 << 20;

    fn server() -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let body = Bytes::from("#".repeat(SIZE));
        std::thread::spawn(move || serve(listener, move || body.clone()));
        address
    }

    fn send(address: SocketAddr, request: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(request).unwrap();
        stream
    }

    /// The status, and the length of the body.
    fn answer(mut stream: TcpStream) -> (u32, usize) {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), body.len())
    }

    #[test]
    fn clients_that_dawdle_or_do_not_read_keep_nobody_waiting() {
        let address = server();
        let deaf = send(address, b"GET /metrics HTTP/1.1\r\n\r\n");
        let mut slow = send(address, b"GET /met");
        drop(send(address, b"GET /metrics HTTP/1.1\r\n\r\n"));
        assert_eq!(
            answer(send(address, b"GET /metrics?a=b HTTP/1.0\r\n\r\n")),
            (200, SIZE)
        );
        // Both are still served, so the scrape did not wait for their time to run out.
        slow.write_all(b"rics HTTP/1.1\r\n\r\n").unwrap();
        assert_eq!([answer(slow), answer(deaf)], [(200, SIZE); 2]);
    }

    #[test]
    fn a_crowd_of_silent_clients_gives_way_to_a_scraper() {
        let address = server();
        let mut crowd = Vec::new();
        for _ in 0..MOST_CLIENTS / 8 {
            crowd.extend((0..16).map(|_| send(address, b"")));
            assert_eq!(
                answer(send(address, b"HEAD /metrics HTTP/1.1\r\n\r\n")),
                (200, 0)
            );
        }
        crowd[0].set_nonblocking(true).unwrap();
        assert_eq!(crowd[0].read(&mut [0]).unwrap(), 0, "the oldest was closed");
    }

    #[test]
    fn bad_requests_get_the_status_that_names_their_fault() {
        let address = server();
        let endless = format!("{:a<LONGEST_REQUEST$}", "GET /metrics HTTP/1.1\r\nCookie: ");
        for (request, status) in [
            ("\x16\x03\x01\x02\0", 400),
            ("POST /metrics HTTP/1.1\r\n\r\n", 405),
            ("GET /other HTTP/1.1\r\n\r\n", 404),
            (&endless, 431),
        ] {
            assert_eq!(
                answer(send(address, request.as_bytes())).0,
                status,
                "{request:.40}"
            );
        }
    }
}
