use super::*;

const TICK: Duration = Duration::from_millis(50);
const CORES: f64 = 4.0;

/// A workload: jobs a second, and CPU use, at a given number of threads.
type Work = fn(f64) -> (f64, f64);

fn computing(threads: f64) -> (f64, f64) {
    let running = threads.min(CORES);
    (running * 1000.0, running / CORES)
}

fn mostly_sleeping(threads: f64) -> (f64, f64) {
    computing(threads * 0.05)
}

fn slow_downstream(threads: f64) -> (f64, f64) {
    (threads.min(8.0) * 50.0, 0.02)
}

/// A pool under backlog, on a made-up clock and CPU.
struct Pool {
    controller: Controller,
    bounds: Bounds,
    size: usize,
    unfinished: f64,
    noise: fastrand::Rng,
}

impl Pool {
    fn new(size: usize) -> Self {
        Self {
            controller: Controller::default(),
            bounds: Bounds {
                floor: 4,
                max: 256,
                cpu_low: 0.4,
                cpu_high: 0.6,
            },
            size,
            unfinished: 0.0,
            noise: fastrand::Rng::with_seed(7),
        }
    }

    /// Returns the size at each tick.
    fn run(&mut self, seconds: u32, work: Work) -> Vec<usize> {
        let mut tick = || {
            let (rate, cpu) = work(self.size as f64);
            self.unfinished += rate * TICK.as_secs_f64() * (0.97 + self.noise.f64() * 0.06);
            let completed = self.unfinished as u64;
            self.unfinished = self.unfinished.fract();
            let sample = Sample {
                elapsed: TICK,
                busy: TICK.mul_f64(cpu),
                completed,
            };
            self.size = self.controller.observe(self.size, sample, self.bounds);
            self.size
        };
        (0..seconds * 20).map(|_| tick()).collect()
    }
}

#[test]
fn follows_work_from_computing_to_sleeping_and_back_within_three_seconds() {
    let mut pool = Pool::new(4);
    for work in [computing, mostly_sleeping, computing, mostly_sleeping] {
        pool.run(3, work);
        let sizes = pool.run(5, work);
        let mean = sizes.iter().map(|&size| work(size as f64).0).sum::<f64>() / sizes.len() as f64;
        assert!(mean >= 0.9 * 4000.0, "{mean} jobs a second at {sizes:?}");
    }
}

#[test]
fn high_cpu_shrinks_the_pool_to_the_cores_and_no_further() {
    let mut pool = Pool::new(80);
    let sizes = pool.run(5, computing);
    assert_eq!(pool.size, 4);
    assert_eq!(sizes.iter().min(), Some(&4));
}

#[test]
fn cpu_between_the_thresholds_starts_no_growth() {
    let sizes = Pool::new(4).run(10, |threads| (threads * 100.0, 0.5));
    assert!(sizes.iter().all(|&size| size == 4), "{sizes:?}");
}

#[test]
fn growth_that_brings_no_throughput_is_undone() {
    let mut pool = Pool::new(4);
    let sizes = pool.run(600, slow_downstream);
    assert!(sizes.iter().all(|&size| size <= 20), "{sizes:?}");
    let at_best = sizes.iter().filter(|&&size| size == 8).count();
    assert!(
        at_best > sizes.len() * 3 / 4,
        "{at_best} of {}",
        sizes.len()
    );
}

#[test]
fn threads_that_a_slow_downstream_cannot_use_are_given_up() {
    let mut pool = Pool::new(256);
    pool.run(60, slow_downstream);
    assert!(pool.size <= 12, "{}", pool.size);
}

#[test]
fn a_downstream_that_answers_once_a_second_is_not_taken_for_a_stall() {
    let sizes = Pool::new(4).run(600, |_| (1.0, 0.0));
    assert!(sizes.iter().all(|&size| size <= 16), "{sizes:?}");
}

#[test]
fn stuck_jobs_get_company_slowly_unless_they_are_computing() {
    let mut pool = Pool::new(4);
    pool.run(5, |_| (0.0, 1.0));
    assert_eq!(pool.size, 4);
    pool.run(5, |_| (0.0, 0.0));
    assert!((8..=16).contains(&pool.size), "{}", pool.size);
}

#[test]
fn a_downstream_that_hangs_for_an_hour_does_not_drive_the_pool_to_its_maximum() {
    let mut pool = Pool::new(4);
    pool.run(3600, |_| (0.0, 0.0));
    assert!(pool.size <= 50, "{}", pool.size);
    pool.run(60, slow_downstream);
    assert!(pool.size <= 12, "{}", pool.size);
}

#[test]
fn never_passes_the_maximum() {
    let mut pool = Pool::new(4);
    pool.bounds.max = 10;
    assert_eq!(pool.run(10, mostly_sleeping).into_iter().max(), Some(10));
}
