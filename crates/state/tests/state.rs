use std::collections::BTreeMap;
use std::time::Duration;

use rowtide_state::State;

type Model = BTreeMap<(Vec<u8>, Vec<u8>), Vec<u8>>;

fn restored(segments: &[Vec<u8>]) -> State {
    let mut state = State::new(1, None);
    segments.iter().for_each(|segment| state.restore(segment).unwrap());
    state
}

#[test]
fn it_is_a_sorted_map_that_its_segments_bring_back() {
    let mut random = fastrand::Rng::with_seed(7);
    let bytes = |random: &mut fastrand::Rng, lengths: std::ops::Range<usize>| -> Vec<u8> {
        (0..random.usize(lengths)).map(|_| [0, 1, 2, 254, 255][random.usize(..5)]).collect()
    };
    let (mut state, mut model, mut segments) = (State::new(1, None), Model::new(), Vec::new());
    for _ in 0..30_000 {
        let (key, name, value) = (bytes(&mut random, 0..2), bytes(&mut random, 1..5), bytes(&mut random, 0..20));
        match random.u32(..1000) {
            0 => {
                state.of(0).clear(&key);
                model.retain(|(known, _), _| *known != key);
            }
            1..5 => segments = state.segments(true).collect(),
            5..10 => {
                segments.extend(state.segments(false));
                state = restored(&segments);
            }
            10..50 => segments.extend(state.segments(false)),
            50..500 => {
                state.of(0).put(&key, &name, &value);
                model.insert((key, name), value);
            }
            500..700 => {
                state.of(0).remove(&key, &name);
                model.remove(&(key, name));
            }
            700..950 => assert_eq!(state.of(0).get(&key, &name), model.get(&(key, name)).map(Vec::as_slice)),
            _ => {
                let all = model.iter().filter(|((known, _), _)| *known == key);
                let expected: Vec<_> =
                    all.filter_map(|((_, full), value)| Some((full.strip_prefix(&name[..])?, &value[..]))).collect();
                assert_eq!(state.of(0).entries(&key, &name, false).collect::<Vec<_>>(), expected);
                assert!(state.of(0).entries(&key, &name, true).eq(expected.into_iter().rev()));
            }
        }
    }
}

#[test]
fn a_checkpoint_has_only_what_changed() {
    let mut state = State::new(1, None);
    (0..10_000_u32).for_each(|key| state.of(0).put(&key.to_be_bytes(), b"n", b"before"));
    assert!(state.segments(false).flatten().count() > 100_000);
    assert_eq!(state.segments(false).count(), 0);
    state.of(0).put(b"k", b"n", b"v");
    // The bytes are those of format 1: operator, key group and length, then one entry.
    assert_eq!(state.segments(false).collect::<Vec<_>>(), [b"\x00\x5d\x06\x03\x02\x01knv"]);
}

#[test]
fn a_key_is_forgotten_when_its_time_is_up() {
    let mut state = State::new(1, Some(Duration::from_secs(10)));
    state.expire(0);
    for key in [&b"used"[..], b"late", b"left"] {
        state.of(0).touch(key, 0);
        state.of(0).put(key, b"n", b"v");
    }
    state.of(0).touch(b"used", 9_999);
    state.of(0).touch(b"late", 10_000);
    assert_eq!(state.of(0).get(b"late", b"n"), None);
    state.expire(15_000);
    assert_eq!(state.of(0).entries(b"left", b"", false).count(), 0);
    assert_eq!(state.of(0).get(b"used", b"n"), Some(&b"v"[..]));
}
