//! Views draw what commands hand them. All text from a job or a log goes through `printable`.

pub mod check;
pub mod explain;
pub mod findings;
pub mod html;
pub mod jobs;
pub mod manual;
pub mod maps;
pub mod metrics;
pub mod notice;
pub mod obstacle;
pub mod plan;
pub mod ps;
pub mod report;
pub mod stuck;
pub mod table;
pub mod top;
