use metapool_testkit::conformance;

#[test]
fn conforms() {
    conformance::resource(|| crate::builder().build()).run();
}
