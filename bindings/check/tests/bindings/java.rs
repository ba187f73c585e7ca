use crate::{JAVA, run_api_test};

#[test]
#[ignore = "needs a JDK"]
fn the_api_works_and_keeps_the_rules_of_jni() {
    // The JVM prints each broken rule as a warning.
    assert_eq!(run_api_test(JAVA.java().args(["-Xcheck:jni", "Api"])), "");
}
