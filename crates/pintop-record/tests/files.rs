//! A node's file, whole, cut off and damaged.

use pintop_core::units::Pid;
use pintop_record::{NodeRecord, Reader, Record, Timelines};

const RELEASED: &str = include_str!("../../pintop/tests/released/record-1.pintop");

fn node(ranks: u32) -> NodeRecord {
    let rank = |rank| {
        let mut record = Record::parse(RELEASED).unwrap();
        record.header.identity.rank = Some(rank);
        record.incidents.truncate(rank as usize % 2);
        record.header.has_failed_calls = !record.incidents.is_empty();
        record.processes[0].timeline[0]
            .points
            .push((99.0, rank.into()));
        record
    };
    NodeRecord {
        host: "node01".into(),
        collector: Pid(7),
        started: 1.0,
        updated: 2.0,
        ranks: (0..ranks).map(rank).collect(),
    }
}

fn text(node: &NodeRecord) -> String {
    String::from_utf8(node.to_bytes().unwrap()).unwrap()
}

#[test]
fn every_rank_comes_back_as_it_was_saved() {
    for node in [node(0), node(4)] {
        let directory = tempfile::tempdir().unwrap();
        node.save(&directory.path().join("new")).unwrap();
        let path = directory.path().join("new").join(node.file_name());
        assert_eq!(NodeRecord::load(&path).unwrap(), node);
    }
}

#[test]
fn a_record_of_the_first_format_is_a_node_with_one_rank() {
    let node = NodeRecord::parse(RELEASED).unwrap();
    assert_eq!((node.host.as_str(), node.collector), ("node01", Pid(219)));
    assert!(matches!(&node.ranks[..], [rank] if !rank.is_cut_off && rank.incidents.len() == 1));
}

#[test]
fn a_file_that_an_editor_has_saved_again_says_the_same() {
    let node = node(2);
    let edited = format!("\u{feff}{}", text(&node).replace('\n', "\r\n\r\n"));
    assert_eq!(NodeRecord::parse(&edited).unwrap(), node);
}

#[test]
fn skipping_timelines_loses_only_their_points() {
    let mut node = node(3);
    let text = text(&node);
    let processes = node.ranks.iter_mut().flat_map(|rank| &mut rank.processes);
    for series in processes.flat_map(|process| &mut process.timeline) {
        series.points.clear();
    }
    let reader = Reader::new(text.as_bytes()).unwrap();
    assert_eq!(reader.contents(Timelines::Skip).record, node);
}

#[test]
fn a_file_that_is_cut_off_keeps_its_whole_lines_and_loses_failed_calls_last() {
    let (node, mut end) = (node(2), 0);
    let text = text(&node);
    for (index, line) in text.lines().enumerate() {
        let cut = NodeRecord::parse(&text[..end + line.len() / 2]);
        end += line.len() + 1;
        if index == 0 {
            assert!(cut.is_err());
            continue;
        }
        let ranks = cut.unwrap().ranks;
        assert_eq!(ranks.len(), (index - 1).min(2));
        assert!(ranks.iter().all(|rank| rank.is_cut_off));
        if ranks.iter().any(|rank| !rank.processes.is_empty()) {
            assert_eq!(ranks[1].incidents, node.ranks[1].incidents);
        }
    }
}

#[test]
fn a_damaged_line_is_named_and_what_came_before_it_is_kept() {
    let text = text(&node(2)).replacen("\"of\":1,\"process\"", "\"of\":9,\"process\"", 1);
    let reader = Reader::new(text.as_bytes()).unwrap();
    let contents = reader.contents(Timelines::Read);
    assert_eq!(
        contents.fault.unwrap().to_string(),
        "line 6 is damaged: its rank has no header"
    );
    let ranks = contents.record.ranks;
    assert_eq!((ranks[0].processes.len(), ranks[1].incidents.len()), (1, 1));
}
