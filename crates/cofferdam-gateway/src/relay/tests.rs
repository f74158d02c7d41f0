use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use super::frame::{self, Frame, MAX_PAYLOAD, SLOTS, WINDOW};
use super::tunnel::{Fault, Tunnel, encode};

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

fn encoded(frames: &[(Frame, usize)]) -> Vec<u8> {
    let payload =
        |frame| if let Frame::Data(length) = frame { vec![7; length] } else { Vec::new() };
    frames.iter().flat_map(|&(frame, slot)| encode(frame, slot, &payload(frame))).collect()
}

/// Plays `bytes` to a host whose servers never read, from a relay that never does either. Returns how
/// the tunnel ended, and how many connections it had.
fn play(bytes: Vec<u8>) -> (Result<(), Fault>, usize) {
    let opened = AtomicUsize::new(0);
    let deaf = |stream: DuplexStream| {
        opened.fetch_add(1, Ordering::Relaxed);
        async move { (std::future::pending::<()>().await, stream) }
    };
    let ended = block_on(async {
        let from_relay = std::io::Cursor::new([encoded(&[(Frame::Ready(1), 0)]), bytes].concat());
        let (to_relay, _unread) = tokio::io::duplex(1);
        Tunnel::open(Box::new(from_relay), Box::new(to_relay)).await?.unwrap().0.carry(deaf).await
    });
    (ended, opened.into_inner())
}

fn any_frame(slots: usize) -> impl Strategy<Value = (Frame, usize)> {
    let frames = prop_oneof![
        (1..=u16::MAX).prop_map(Frame::Ready),
        Just(Frame::Open),
        prop_oneof![1..20usize, Just(MAX_PAYLOAD)].prop_map(Frame::Data),
        (1..=WINDOW).prop_map(Frame::Credit),
        Just(Frame::Finish),
        Just(Frame::Close),
    ];
    (frames, 0..slots)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn frames_read_back_and_a_part_of_one_is_waited_for(
        frames in prop::collection::vec(any_frame(SLOTS), 1..6),
        cut: prop::sample::Index,
    ) {
        let bytes = encoded(&frames);
        let mut rest = &bytes[..];
        for expected in frames {
            let parsed = frame::parse(rest).unwrap().unwrap();
            prop_assert_eq!((parsed.frame, parsed.slot), expected);
            prop_assert!(parsed.payload.iter().all(|&byte| byte == 7));
            prop_assert!(matches!(frame::parse(&rest[..cut.index(parsed.size())]), Ok(None)));
            rest = &rest[parsed.size()..];
        }
        prop_assert!(rest.is_empty());
    }

    #[test]
    fn a_damaged_frame_is_refused_or_read_as_exactly_what_it_says(frame in any_frame(SLOTS), at in 0..9usize, byte: u8) {
        let mut bytes = encoded(&[frame]);
        bytes[at] = byte;
        bytes.resize(MAX_PAYLOAD + 9, b'\n');
        // With the longest frame's worth at hand, it never asks for more.
        if let Ok(parsed) = frame::parse(&bytes) {
            let parsed = parsed.unwrap();
            prop_assert_eq!(encode(parsed.frame, parsed.slot, parsed.payload), &bytes[..parsed.size()]);
        }
    }

    #[test]
    fn any_frames_in_any_order_end_in_a_fault_or_at_their_end(frames in prop::collection::vec(any_frame(2), 0..12)) {
        let opened = [(Frame::Open, 0), (Frame::Open, 1)];
        let (ended, connections) = play(encoded(&[&opened[..], &frames].concat()));
        let has = |wanted: fn(&Frame) -> bool| frames.iter().any(|(frame, _)| wanted(frame));
        // Nothing was sent, so any credit is false.
        prop_assert!(ended.is_err() || !has(|it| matches!(it, Frame::Credit(_) | Frame::Ready(_))));
        prop_assert!(connections <= 2 || has(|it| *it == Frame::Close));
    }
}

#[test]
fn each_way_to_use_up_the_hosts_memory_ends_the_tunnel() {
    let flood = [&[(Frame::Open, 0)][..], &[(Frame::Data(MAX_PAYLOAD), 0); 20]].concat();
    assert_eq!(play(encoded(&flood)).0, Err("more data than it had room for"));
    assert_eq!(
        play(Frame::Data(1 << 31).header(0).into()).0,
        Err("a frame of no known kind or size")
    );

    let too_many: Vec<_> = (0..=SLOTS).map(|slot| (Frame::Open, slot)).collect();
    assert_eq!(play(encoded(&too_many)), (Err("a frame for a connection past the limit"), SLOTS));
    let (ended, connections) = play(encoded(&[(Frame::Open, 0), (Frame::Close, 0)].repeat(10_000)));
    assert!(ended.is_err() && connections < 100);
}

#[cfg(target_os = "linux")]
mod real_relay {
    use cofferdam_core::host::{Holders, HostMachine};
    use cofferdam_core::{Env, RunId};
    use futures_util::future::join_all;
    use tokio::net::TcpStream;

    use super::super::{Script, program};
    use super::*;

    /// Runs `test` with the port of a relay whose host sends back all that it gets.
    fn with_echo(test: impl AsyncFnOnce(u16)) {
        block_on(async {
            let (folder, holders) = (tempfile::tempdir().unwrap(), Holders::default());
            let env = Env::from_iter([
                ("TMPDIR", folder.path().to_str().unwrap()),
                ("PATH", "/usr/bin:/bin"),
            ]);
            let machine =
                HostMachine::start(&holders, &RunId::generate(), folder.path(), env).unwrap();
            let (tunnel, port) =
                Script::new(program::BUILT_IN, false).run(&machine, 0).await.unwrap();
            assert_eq!(folder.path().read_dir().unwrap().count(), 0);
            let echo = async |stream| {
                let (mut from, mut to) = tokio::io::split(stream);
                tokio::io::copy(&mut from, &mut to).await
            };
            tokio::select! {
                ended = tunnel.carry(echo) => panic!("the tunnel ended: {ended:?}"),
                passed = tokio::time::timeout(std::time::Duration::from_secs(120), test(port)) => passed.unwrap(),
            }
        });
    }

    async fn round_trip(port: u16, length: usize) {
        let sent: Vec<u8> = (0..length).map(|at| (at % 251 + length) as u8).collect();
        let (mut from, mut to) =
            TcpStream::connect(("127.0.0.1", port)).await.unwrap().into_split();
        let mut received = Vec::new();
        let send = async { to.write_all(&sent).await.and(to.shutdown().await) };
        // It starts to read late, so that the relay has to hold data back.
        let receive = async {
            tokio::time::sleep(std::time::Duration::from_micros(length as u64 / 40)).await;
            from.read_to_end(&mut received).await
        };
        tokio::try_join!(send, receive).unwrap();
        assert!(received == sent, "{} of {length} bytes came back", received.len());
    }

    #[test]
    fn a_connection_that_nobody_reads_holds_up_no_other() {
        with_echo(async |port| {
            let mut stuck = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            let fill = std::time::Duration::from_millis(200);
            while tokio::time::timeout(fill, stuck.write_all(&[0; 1 << 16])).await.is_ok() {}
            join_all([0, 1, MAX_PAYLOAD + 1, WINDOW, 20_000_000].map(|it| round_trip(port, it)))
                .await;
        });
    }

    #[test]
    fn slots_are_used_again_however_their_connections_end() {
        with_echo(async |port| {
            for _ in 0..2 * SLOTS {
                let mut rude = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                rude.write_all(b"half read").await.unwrap();
                rude.read_u8().await.unwrap();
            }
            for _ in 0..3 {
                join_all((0..200).map(|length| round_trip(port, length * 100))).await;
            }
        });
    }

    #[test]
    fn it_does_not_start_where_it_cannot_tell_that_there_is_no_other_interface() {
        let check = |table: &str| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, table).unwrap();
            let script =
                include_str!("offline.sh").replace("/proc/net/dev", file.path().to_str().unwrap());
            std::process::Command::new("sh").args(["-c", &script]).output().unwrap().status.code()
        };
        assert_eq!(check("Inter-|\n face |\n    lo: 0 0\n  sit0: 0 0\n"), Some(0));
        assert_eq!(check("Inter-|\n face |\n    lo: 0 0\n  eth0:12345678 0\n"), Some(200));
        assert_eq!(check(""), Some(200));
    }
}
