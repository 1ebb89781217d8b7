/*
 * The anchor protocol for one detached statement. See docs/development.md.
 *
 * Each process is a state machine whose transitions are atomic, so that a fault can strike between
 * any two. A transaction takes the statement's lock, passes the guard, and commits in a later step,
 * where all its writes take place. The comments name the functions in src/anchor/ and src/service/.
 *
 * Each of these takes a safeguard away, and spin must then find an error:
 *   NO_GUARD            every commit passes
 *   NO_DEATH_CONDITION  a death is recorded without a look at the board
 *   SILENCE_IS_DEATH    missed heartbeats are enough for it
 *   BOARD_BY_ID         the board is searched for the instance's id, and not for its process too
 */

#ifndef FAULTS
#define FAULTS 3
#endif
#define RETRIES 2

/* Runners are 1 and 2. Those are their process ids too, which are therefore used again. */
#define RUNNERS 2
#define SUPERVISOR 3
#define NOBODY 0

mtype:state = {queued, running, succeeded, failed, cancelled};

/* What a runner does next. Those from "confirm" on are transactions. */
mtype:step = {absent, started, command, aborting, leaving,
	confirm, finalize, give_up, drain, move, late_flush, flush};

mtype:duty = {idle, recording, recorded, claiming, restarting, dismissing};

/* Durable */
bool is_anchored;
byte anchor_instance;
byte anchor_pid;
bool is_flagged;
mtype:state state = queued;
byte attempt;
byte last_id;
byte death_record;		/* only the last one can matter */
byte effects;
bool has_record;
bool record_is_final;

/* Shared memory */
byte lock;
byte seat[RUNNERS + 1];		/* the instance that a process is on the board as */
bool is_silent[RUNNERS + 1];

/* Each runner's memory */
mtype:step step[RUNNERS + 1] = absent;
byte instance[RUNNERS + 1];
bool is_owned[RUNNERS + 1];
bool has_passed[RUNNERS + 1];	/* the guard */
bool is_drained[RUNNERS + 1];

/* The supervisor's */
mtype:duty duty = idle;
byte launch;			/* the runner that it has started */
byte launch_instance;
bool launch_has_ended;
byte listed_instance;

byte faults;

#define is_final (state == succeeded || state == failed || state == cancelled)
#define is_done (is_final && !is_anchored && has_record && record_is_final)

/* flake_held_check() */
#ifdef NO_GUARD
#define guard_allows(r) true
#else
#define guard_allows(r) (is_owned[r] && !is_silent[r])
#endif

/* flake_recovery_owner_is_gone() */
#if defined(NO_DEATH_CONDITION)
#define is_off_board true
#elif defined(SILENCE_IS_DEATH)
#define is_off_board (seat[anchor_pid] != anchor_instance || is_silent[anchor_pid])
#elif defined(BOARD_BY_ID)
#define is_off_board (anchor_pid != (seat[1] == anchor_instance -> 1 : (seat[2] == anchor_instance -> 2 : 0)))
#else
#define is_off_board (seat[anchor_pid] != anchor_instance)
#endif
#define owner_is_gone (is_anchored && anchor_pid != NOBODY && is_off_board)

#define is_named(r) (is_anchored && anchor_instance == instance[r] && anchor_pid == r)
#define may_commit(r) (is_owned[r] && (has_passed[r] || !is_silent[r]))

/* Never two committers: whoever commits is the one that the anchor names, and nobody else can. */
inline assert_sole_committer(r)
{
	assert(is_named(r) && !may_commit(RUNNERS + 1 - r))
}

inline assert_no_runner_may_commit()
{
	assert(!may_commit(1) && !may_commit(2))
}

inline unlock(holder)
{
	lock = (lock == holder -> NOBODY : lock)
}

/* hand_to_new_instance() */
inline offer()
{
	last_id++;
	is_anchored = true;
	anchor_instance = last_id;
	anchor_pid = NOBODY;
	is_flagged = false
}

/* flake_statement_requeue(), and flake_held_transfer() if it gets another attempt */
inline requeue()
{
	if
	:: is_final
	:: !is_final && attempt > RETRIES -> state = failed
	:: else -> state = queued; offer()
	fi
}

/* flake_statement_flush() */
inline flush_and_release()
{
	assert(is_final);
	has_record = true;
	record_is_final = true;
	is_anchored = false;
	is_flagged = false;
	anchor_instance = 0;
	anchor_pid = NOBODY;
	attempt = 0
}

/* The process has exited. */
inline forget_runner(r)
{
	step[r] = absent;
	instance[r] = 0;
	seat[r] = 0;
	is_silent[r] = false;
	is_owned[r] = false;
	has_passed[r] = false;
	is_drained[r] = false;
	launch_has_ended = launch_has_ended || launch == r
}

inline forget_launch()
{
	launch = NOBODY;
	launch_instance = 0;
	launch_has_ended = false
}

/* Its successor knows nothing. */
inline forget_supervisor()
{
	unlock(SUPERVISOR);
	forget_launch();
	duty = idle;
	listed_instance = 0
}

/* A runner */

#define takes_lock(r) (step[r] == finalize || step[r] == give_up || step[r] == move || step[r] == flush)
#define is_ready(r) (step[r] == confirm || step[r] == drain || step[r] == late_flush || (takes_lock(r) && lock == r))

/* Where an error leads. Outside attempt() it ends the process. */
inline roll_back(r)
{
	unlock(r);
	has_passed[r] = false;
	if
	:: step[r] == finalize -> step[r] = give_up
	:: step[r] == drain -> step[r] = move
	:: else -> step[r] = aborting
	fi
}

inline commit(r)
{
	if
	:: step[r] == confirm ->	/* flake_held_confirm(), begin_attempt() */
		assert(anchor_pid == NOBODY);
		anchor_pid = r;
		assert_sole_committer(r);
		if
		:: is_final -> step[r] = flush
		:: else -> state = running; attempt++; step[r] = command
		fi
	:: step[r] == finalize ->	/* flake_runner_before_commit() */
		assert_sole_committer(r);
		effects++;
		assert(effects == 1);
		state = succeeded;
		step[r] = flush
	:: step[r] == give_up ->	/* fail_for_good() */
		assert_sole_committer(r);
		state = (is_final -> state : failed);
		step[r] = flush
	:: step[r] == drain || step[r] == late_flush ->	/* flush_pending_record() */
		assert_sole_committer(r);
		has_record = true;
		record_is_final = false;
		is_drained[r] = true;
		step[r] = (step[r] == drain -> move : aborting)
	:: step[r] == move ->		/* transfer() */
		assert_sole_committer(r);
		requeue();
		is_owned[r] = is_final;
		step[r] = (is_final -> flush : (is_drained[r] -> aborting : late_flush))
	:: step[r] == flush ->		/* flush_and_release() */
		assert_sole_committer(r);
		flush_and_release();
		is_owned[r] = false;
		step[r] = aborting
	fi;
	has_passed[r] = false;
	unlock(r)
}

proctype runner(byte r)
{
end:
	do
	:: d_step { step[r] == started && lock == NOBODY ->
		if
		:: is_anchored && anchor_instance == instance[r] && anchor_pid == NOBODY ->
			lock = r;
			seat[r] = instance[r];
			is_owned[r] = true;
			step[r] = confirm
		:: else -> step[r] = aborting
		fi }

	/* The command ends well, fails for good, or fails in a way that may pass. */
	:: d_step { step[r] == command -> step[r] = finalize }
	:: d_step { step[r] == command -> step[r] = give_up }
	:: d_step { step[r] == command -> step[r] = drain }

	:: d_step { takes_lock(r) && lock == NOBODY -> lock = r }
	:: d_step { is_ready(r) && !has_passed[r] ->
		if
		:: guard_allows(r) && !(step[r] == finalize && is_final) -> has_passed[r] = true
		:: else -> roll_back(r)
		fi }
	:: d_step { has_passed[r] -> commit(r) }

	/* An exit ends the transaction first, and leaves the board later. */
	:: d_step { step[r] == aborting ->
		unlock(r);
		is_owned[r] = false;
		is_drained[r] = false;
		step[r] = leaving }
	:: d_step { step[r] == leaving -> forget_runner(r) }
	od
}

/* The supervisor */

#define is_waiting (is_anchored && anchor_pid == NOBODY)
#define is_unchanged (is_anchored && anchor_instance == listed_instance && anchor_pid != NOBODY)

inline start_runner(r)
{
	step[r] = started;
	instance[r] = anchor_instance;
	launch = r;
	launch_instance = anchor_instance
}

/* retry_lost_statement() */
inline retry_lost_statement()
{
	assert_no_runner_may_commit();
	requeue();
	if
	:: is_final -> flush_and_release()
	:: else
	fi
}

inline end_duty()
{
	lock = NOBODY;
	duty = idle;
	listed_instance = 0
}

active proctype supervisor()
{
end:
	do
	:: d_step { duty == idle && is_waiting && !is_flagged && launch == NOBODY && step[1] == absent ->
		start_runner(1) }
	:: d_step { duty == idle && is_waiting && !is_flagged && launch == NOBODY && step[1] != absent &&
		step[2] == absent ->
		start_runner(2) }
	:: d_step { duty == idle && launch != NOBODY && is_anchored &&
		anchor_instance == launch_instance && anchor_pid != NOBODY -> forget_launch() }

	/* is_settled() */
	:: d_step { duty == idle && launch_has_ended && lock == NOBODY ->
		if
		:: is_waiting && anchor_instance == launch_instance -> lock = SUPERVISOR; duty = restarting
		:: else -> forget_launch()
		fi }
	:: d_step { duty == restarting -> attempt++; retry_lost_statement(); forget_launch(); end_duty() }

	/* look_after(): it was stopped while it was queued */
	:: d_step { duty == idle && is_waiting && is_flagged && lock == NOBODY ->
		lock = SUPERVISOR;
		duty = dismissing }
	:: d_step { duty == dismissing -> assert_no_runner_may_commit(); flush_and_release(); end_duty() }

	/* recover(): a death record, and in another transaction the claim */
	:: d_step { duty == idle && owner_is_gone && lock == NOBODY ->
		lock = SUPERVISOR;
		listed_instance = anchor_instance;
		duty = (death_record == anchor_instance -> claiming : recording) }
	:: d_step { duty == recording -> death_record = listed_instance; lock = NOBODY; duty = recorded }
	:: d_step { duty == recorded ->
		if
		:: lock == NOBODY && is_unchanged && death_record == listed_instance ->
			lock = SUPERVISOR;
			duty = claiming
		:: else -> duty = idle; listed_instance = 0
		fi }
	:: d_step { duty == claiming -> retry_lost_statement(); end_duty() }
	od
}

/* flake.cancel(), which may never be called */
proctype client()
{
	if
	:: d_step { lock == NOBODY && !is_final -> state = cancelled; is_flagged = true }
	:: skip
	fi
}

#define is_at_work(r) (step[r] != absent && step[r] != aborting && step[r] != leaving)

inline strike(r)
{
	if
	:: d_step { is_at_work(r) -> has_passed[r] = false; step[r] = aborting }
	:: d_step { seat[r] != 0 && !is_silent[r] -> is_silent[r] = true }
	:: d_step { step[r] == drain -> roll_back(r) }	/* its time is up */
	fi
}

/* The faults may cease at any time. */
proctype environment()
{
end:
	do
	:: atomic { faults < FAULTS && !is_done -> faults++;
		if
		:: strike(1)
		:: strike(2)
		:: d_step { forget_supervisor() }
		:: d_step {	/* a crash, or a promotion */
			forget_runner(1);
			forget_runner(2);
			forget_supervisor();
			lock = NOBODY }
		fi }
	:: atomic { faults < FAULTS -> faults = FAULTS }
	od
}

init
{
	atomic {
		offer();
		run runner(1);
		run runner(2);
		run client();
		run environment()
	}
}

ltl finalized { <> [] (is_done && effects == (state == succeeded)) }
