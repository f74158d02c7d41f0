//! The gateway under load, beside the same sandbox with its own network and the real key.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Barrier;
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};

use super::median;
use super::repository::{self, SMALL};
use crate::lab::{BASE_IMAGE, PUBLIC_ADDRESS, Who};
use crate::process::Run;

const BYTES: usize = 500_000_000;
const CONNECTIONS: usize = 200;
const REPLIES: usize = 40;
const PIECES: usize = 10;
const PAUSE: Duration = Duration::from_millis(5);

pub(super) fn measure(lab: &Path) -> Result<()> {
    let (checkout, folder) = (Who::User.home(lab).join("gateway"), lab.join("load"));
    repository::create(lab, &checkout, SMALL)?;
    fs::create_dir(&folder)?;
    fs::copy(env::current_exe()?, folder.join("xtask"))?;
    let listener = TcpListener::bind((PUBLIC_ADDRESS, 0))?;
    let server = listener.local_addr()?;
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(|| serve(client));
        }
    });
    println!(
        "\n| Sandbox | Way | Down | Up | {CONNECTIONS} at once | First piece | Each piece | 99th percentile |"
    );
    println!("{}|", "|---".repeat(8));
    let mounts = format!("mounts = [{{ host_path = {folder:?}, sandbox_path = {folder:?} }}]");
    let image = format!("{mounts}\nimage = '{BASE_IMAGE}'");
    for (sandbox, more) in [
        ("native", &*mounts),
        ("docker", &image),
        ("podman", &image),
        ("ssh", "hosts = '127.0.0.1:2222'"),
    ] {
        let settings = format!(
            "env = {{ ANTHROPIC_API_KEY = 'dummy-key', ANTHROPIC_BASE_URL = 'http://{server}' }}\n\
             agent.command = [{:?}, 'load', '{server}']\n[sandbox]\nkind = '{sandbox}'\n{more}",
            folder.join("xtask")
        );
        fs::write(folder.join("config.toml"), settings)?;
        for (way, flags) in [
            ("gateway", &[][..]),
            ("direct", &["--egress=allow-all", "--expose-key=ANTHROPIC_API_KEY"]),
        ] {
            let mut cli = Who::User.command(lab, lab.join("bin/cofferdam"));
            cli.args(["run", "--json", "Load", "--config"])
                .arg(folder.join("config.toml"))
                .args(flags);
            let report: serde_json::Value = cli.current_dir(&checkout).read()?.parse()?;
            println!("| {sandbox} | {way} | {} |", report["reply"].as_str().unwrap_or_default());
        }
    }
    println!("Targets: 100 MB/s, and under 5 ms added to a streamed reply.");
    Ok(())
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// Returns the first line.
fn read_head(from: &mut impl BufRead) -> Result<String> {
    let mut lines = from.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next().context("the connection ended")?;
    lines.for_each(drop);
    Ok(first)
}

fn pour(to: &mut impl Write, bytes: usize) -> Result<()> {
    let block = vec![b'x'; 100_000];
    Ok((0..bytes / block.len()).try_for_each(|_| to.write_all(&block))?)
}

fn drain(from: &mut impl Read, bytes: usize) -> Result<()> {
    let mut block = vec![0; 100_000];
    Ok((0..bytes / block.len()).try_for_each(|_| from.read_exact(&mut block))?)
}

fn serve(mut client: TcpStream) -> Result<()> {
    static ALL_OPEN: Barrier = Barrier::new(CONNECTIONS);
    client.set_nodelay(true)?;
    let mut from = BufReader::new(client.try_clone()?);
    match &*read_head(&mut from)? {
        "down" => pour(&mut client, BYTES),
        "up" => drain(&mut from, BYTES).and_then(|()| pour(&mut client, 100_000)),
        "together" => {
            ALL_OPEN.wait();
            pour(&mut client, BYTES / CONNECTIONS)
        }
        // A model's reply, each piece of which is the time at which it was sent.
        _ => {
            client.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")?;
            for _ in 0..PIECES {
                client.write_all(format!("{}\n", now()).as_bytes())?;
                thread::sleep(PAUSE);
            }
            Ok(())
        }
    }
}

/// The agent's side. It prints the figures of one row.
pub(crate) fn load(server: &str) -> Result<()> {
    let open = |job: &str| {
        let proxy = env::var("https_proxy").ok().filter(|url| !url.is_empty());
        let mut stream = BufReader::new(TcpStream::connect(
            proxy.as_ref().map_or(server, |url| &url["http://".len()..]),
        )?);
        if proxy.is_some() {
            stream.get_mut().write_all(format!("CONNECT {server} HTTP/1.1\r\n\r\n").as_bytes())?;
            ensure!(read_head(&mut stream)?.contains(" 200 "), "the tunnel was refused");
        }
        stream.get_mut().write_all(format!("{job}\n\n").as_bytes())?;
        Ok(stream)
    };
    let down = || drain(&mut open("down")?, BYTES);
    let up = || {
        let mut stream = open("up")?;
        pour(stream.get_mut(), BYTES).and_then(|()| drain(&mut stream, 100_000))
    };
    let together = || {
        thread::scope(|scope| {
            let one = || scope.spawn(|| drain(&mut open("together")?, BYTES / CONNECTIONS));
            let all: Vec<_> = std::iter::repeat_with(one).take(CONNECTIONS).collect();
            all.into_iter().try_for_each(|one| one.join().expect("it does not panic"))
        })
    };
    for job in [&down as &dyn Fn() -> Result<()>, &up, &together] {
        let began = Instant::now();
        job()?;
        print!("{:.0} MB/s | ", BYTES as f64 / 1e6 / began.elapsed().as_secs_f64());
    }
    let (mut firsts, mut delays) = (Vec::new(), Vec::new());
    for _ in 0..=REPLIES {
        let (asked, pieces) = (now(), streamed_reply()?);
        firsts.push(1000.0 * (pieces[0].1 - asked));
        delays.extend(pieces.iter().map(|(sent, received)| 1000.0 * (received - sent)));
    }
    delays.sort_by(f64::total_cmp);
    let slow = delays[delays.len() * 99 / 100];
    println!("{:.2} ms | {:.2} ms | {slow:.2} ms", median(firsts), median(delays));
    Ok(())
}

/// When each piece was sent, and when it arrived.
fn streamed_reply() -> Result<Vec<(f64, f64)>> {
    let (url, key) =
        (env::var("ANTHROPIC_BASE_URL")? + "/v1/messages", env::var("ANTHROPIC_API_KEY")?);
    let (address, path) = url["http://".len()..].split_once('/').context("the URL has no path")?;
    let mut stream = BufReader::new(TcpStream::connect(address)?);
    let request = format!("POST /{path} HTTP/1.1\r\nx-api-key: {key}\r\nconnection: close\r\n\r\n");
    stream.get_mut().write_all(request.as_bytes())?;
    ensure!(read_head(&mut stream)?.contains(" 200 "), "the request was refused");
    // The other lines are the sizes of chunks.
    let times = stream.lines().map_while(Result::ok).filter(|line| line.len() > 8);
    let pieces = times.map(|line| Ok((line.parse()?, now()))).collect::<Result<Vec<_>>>()?;
    ensure!(pieces.len() == PIECES, "pieces are missing");
    Ok(pieces)
}
