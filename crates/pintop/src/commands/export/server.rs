//! Just enough HTTP for a scraper. One thread polls every client, so none can make another wait, and
//! their number, time and memory are bounded.

use std::{
    collections::VecDeque,
    io::{self, ErrorKind, IoSlice, Read, Write},
    net::{TcpListener, TcpStream},
    rc::Rc,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
};

/// One more takes the place of the oldest.
const MOST_CLIENTS: usize = 128;
/// Few enough that a flood cannot push a client out before its request has been read.
const ACCEPTED_AT_ONCE: usize = 8;
const LONGEST_REQUEST: usize = 16 << 10;
/// To send a request, and again to take the answer.
const PATIENCE: Duration = Duration::from_secs(10);

struct Client {
    stream: TcpStream,
    since: Instant,
    request: Vec<u8>,
    answer: Option<Answer>,
}

struct Answer {
    head: String,
    body: Rc<str>,
    sent: usize,
}

/// Returns only on an error that no client can cause.
pub fn serve(listener: &TcpListener, mut metrics: impl FnMut() -> Rc<str>) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let mut clients: VecDeque<Client> = VecDeque::new();
    loop {
        let mut ready = wait(listener, &clients)?.into_iter();
        let has_newcomers = ready.next() == Some(true);
        // Reading a busy node takes time, which is no fault of the clients that wait their turn.
        let now = Instant::now();
        clients.retain_mut(|client| {
            let is_ready = ready.next() == Some(true);
            let goes_on = !is_ready
                || client.advance(&mut metrics).unwrap_or_else(|error| {
                    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
                });
            goes_on && now.duration_since(client.since) < PATIENCE
        });
        if has_newcomers {
            accept(listener, &mut clients);
        }
    }
}

/// Whether the listener is ready, and then each client.
fn wait(listener: &TcpListener, clients: &VecDeque<Client>) -> io::Result<Vec<bool>> {
    let mut all = vec![PollFd::new(listener, PollFlags::IN)];
    all.extend(clients.iter().map(|client| {
        PollFd::new(&client.stream, if client.answer.is_some() { PollFlags::OUT } else { PollFlags::IN })
    }));
    let timeout = (!clients.is_empty()).then_some(Timespec { tv_sec: 1, tv_nsec: 0 });
    match poll(&mut all, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(all.iter().map(|one| !one.revents().is_empty()).collect()),
        Err(errno) => Err(errno.into()),
    }
}

fn accept(listener: &TcpListener, clients: &mut VecDeque<Client>) {
    for _ in 0..ACCEPTED_AT_ONCE {
        match listener.accept().and_then(|(stream, _)| stream.set_nonblocking(true).map(|()| stream)) {
            Ok(stream) => {
                if clients.len() == MOST_CLIENTS {
                    clients.pop_front();
                }
                clients.push_back(Client {
                    stream,
                    since: Instant::now(),
                    request: Vec::new(),
                    answer: None,
                });
            }
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionAborted) => {
                return;
            }
            // Out of descriptors or memory: make room, or else wait for some.
            Err(_) if clients.pop_front().is_some() => {}
            Err(_) => return std::thread::sleep(Duration::from_millis(100)),
        }
    }
}

impl Client {
    /// Whether there is more to do.
    fn advance(&mut self, metrics: &mut impl FnMut() -> Rc<str>) -> io::Result<bool> {
        if self.answer.is_none() {
            let mut buffer = [0; 4096];
            let length = self.stream.read(&mut buffer)?;
            if length == 0 {
                return Ok(false);
            }
            self.request.extend(&buffer[..length]);
            self.answer = Answer::to(&self.request, metrics).inspect(|_| self.since = Instant::now());
        }
        let Some(Answer { head, body, sent }) = &mut self.answer else { return Ok(true) };
        let mut parts = [IoSlice::new(head.as_bytes()), IoSlice::new(body.as_bytes())];
        let mut rest = &mut parts[..];
        IoSlice::advance_slices(&mut rest, *sent);
        *sent += self.stream.write_vectored(rest)?;
        Ok(*sent < head.len() + body.len())
    }
}

impl Answer {
    /// `None` until the request is whole.
    fn to(bytes: &[u8], metrics: &mut impl FnMut() -> Rc<str>) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        let parsed = request.parse(bytes);
        let path = request.path.and_then(|target| target.split('?').next());
        let pointer = || "pintop's metrics are at /metrics\n".into();
        let (status, body) = match (parsed.map(|status| status.is_complete()), request.method, path) {
            (Ok(false), ..) if bytes.len() < LONGEST_REQUEST => return None,
            (Ok(false), ..) => ("431 Request Header Fields Too Large", pointer()),
            (Err(_), ..) => ("400 Bad Request", pointer()),
            (_, Some("GET" | "HEAD"), Some("/metrics")) => ("200 OK", metrics()),
            (_, Some("GET" | "HEAD"), Some("/")) => ("200 OK", pointer()),
            (_, Some("GET" | "HEAD"), _) => ("404 Not Found", pointer()),
            _ => ("405 Method Not Allowed", pointer()),
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n\
             X-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
            body.len()
        );
        Some(Self { head, body: if request.method == Some("HEAD") { "".into() } else { body }, sent: 0 })
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use super::*;

    /// More than the kernel buffers, so that a client that does not read leaves the server with some.
    const SIZE: usize = 16 << 20;

    fn server() -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            let body: Rc<str> = "#".repeat(SIZE).into();
            serve(&listener, || body.clone())
        });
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
        assert_eq!(answer(send(address, b"GET /metrics?a=b HTTP/1.0\r\n\r\n")), (200, SIZE));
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
            assert_eq!(answer(send(address, b"HEAD /metrics HTTP/1.1\r\n\r\n")), (200, 0));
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
            assert_eq!(answer(send(address, request.as_bytes())).0, status, "{request:.40}");
        }
    }
}
