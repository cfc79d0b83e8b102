use metapool_bench::Bench;

pub(crate) fn run(_: &mut Bench) {}
