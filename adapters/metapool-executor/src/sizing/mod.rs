//! A thread pool finds its own size.

mod controller;
mod cpu;

use std::io;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use tokio::sync::watch;

use self::controller::{Bounds, Controller, Sample};
pub(crate) use self::cpu::cores;
use crate::ThreadPoolSettings;
use crate::engine::Engine;
use crate::job::thread_waker;
use crate::ledger::Phase;

const TICK: Duration = Duration::from_millis(50);
/// After this many ticks without a backlog the sizer sleeps until there is one.
const CALM_TICKS: u32 = 4;

/// Starts the thread that feeds the controller. It ends when the executor does.
///
/// It is no tokio task, since it is needed most when the process is short of CPU.
pub(crate) fn spawn(
    engine: Arc<Engine>,
    settings: watch::Receiver<Arc<ThreadPoolSettings>>,
) -> io::Result<()> {
    let name = format!("{}-sizer", engine.name);
    thread::Builder::new()
        .name(name)
        .spawn(move || run(&engine, &settings))
        .map(drop)
}

fn run(engine: &Arc<Engine>, settings: &watch::Receiver<Arc<ThreadPoolSettings>>) {
    let (waker, cores) = (thread_waker(), cores());
    let mut controller = Controller::default();
    // The reading at the last tick, if there was a backlog then.
    let mut last: Option<(Instant, Duration, u64)> = None;
    let mut calm = CALM_TICKS;
    loop {
        let settings = settings.borrow().clone();
        let (now, cpu) = (Instant::now(), ProcessTime::now().as_duration());
        let mut ledger = engine.lock();
        if ledger.phase == Phase::Stopped {
            return;
        }
        let backlog = std::mem::take(&mut ledger.pressed) || ledger.has_backlog();
        if backlog && let Some((then, cpu_then, completed_then)) = last {
            let sample = Sample {
                elapsed: now - then,
                busy: cpu.saturating_sub(cpu_then).div_f64(cores),
                completed: ledger.completed() - completed_then,
            };
            let bounds = Bounds {
                floor: ledger.limits.floor,
                max: ledger.limits.max,
                cpu_low: settings.cpu_low,
                cpu_high: settings.cpu_high,
            };
            let slots = controller.observe(ledger.slots(), sample, bounds);
            ledger.resize(slots);
            // A backlog that lasts is the controller's to judge, unless there is no queue to hold it.
            ledger.may_burst =
                ledger.limits.capacity == 0 && controller.allows_burst(sample, bounds);
        }
        last = backlog.then(|| (now, cpu, ledger.completed()));
        calm = if backlog { 0 } else { calm + 1 };
        if calm < CALM_TICKS {
            ledger.sizer = None;
            drop(ledger);
            thread::sleep(TICK);
        } else {
            ledger.may_burst = true;
            ledger.sizer = Some(waker.clone());
            drop(ledger);
            thread::park();
            // Even a backlog that is gone by now keeps it awake, or a flood of short jobs would
            // be waking it all the time.
            calm = 0;
        }
    }
}
