"""Statuses, the environment, and which logger hears what."""

import ctypes as c

import pytest
from binding import K
from custom import spy
from helpers import Logger, array_at, differs, fails, floats

INFO, WARNING, ERROR = K.LOGGING_LEVEL_INFO, K.LOGGING_LEVEL_WARNING, K.LOGGING_LEVEL_ERROR


def talker(ort, options=None):
    """A session that says "hello" at each level, when it is made and when it runs."""

    def say(logger):
        for level in range(4):
            ort.Logger_LogMessage(logger, level, "hello", "mine.cc", 7, "say")

    return spy(
        ort,
        lambda context: say(ort.KernelContext_GetLogger(context)),
        options,
        create=lambda info: say(ort.KernelInfo_GetLogger(info)),
    )


def levels(logger):
    return [line[1] for line in logger.take("hello")]


@pytest.fixture
def logger(ort):
    logger = Logger()
    ort.env = ort.CreateEnvWithCustomLogger(logger.hear, 42, WARNING, "env")
    return logger


def test_a_status_holds_its_code_and_a_copy_of_its_message(ort):
    status = ort.CreateStatus(K.NO_MODEL, "größe")
    assert (ort.GetErrorCode(status), ort.GetErrorMessage(status)) == (K.NO_MODEL, "größe")
    ort.ReleaseStatus(status)


def test_what_the_build_has(ort):
    assert ort.GetBuildInfoString()
    assert c.CFUNCTYPE(c.c_char_p)(ort.base[1])().startswith(b"1.")
    assert ort.GetTrainingApi(18) is None
    with fails(K.INVALID_ARGUMENT, "DML"):
        ort.GetExecutionProviderApi("DML", 18)
    names, count = ort.GetAvailableProviders()
    assert array_at(names, c.c_char_p, count)[-1] == b"CPUExecutionProvider"
    ort.ReleaseAvailableProviders(names, count)


def test_the_calls_for_telemetry_change_no_result(ort):
    env = ort.use_env()
    ort.SetLanguageProjection(env, K.PROJECTION_JAVA)
    ort.EnableTelemetryEvents(env)
    ort.DisableTelemetryEvents(env)
    assert ort.run(ort.session(), x=floats(1)) == [2]


def test_the_environment_is_counted(ort, logger):
    assert ort.CreateEnv(K.LOGGING_LEVEL_VERBOSE, "second") == ort.env
    ort.ReleaseEnv(ort.env)
    ort.own(ort.env, "Env")
    talker(ort)
    assert levels(logger) == [WARNING, ERROR]


def test_a_logger_gets_its_state_and_the_place(ort, logger):
    talker(ort)
    state, _, _, place, message = logger.take("hello")[0]
    assert (state, place, message) == (42, "mine.cc:7 say", "hello")


def test_the_environments_level_can_change(ort, logger):
    ort.UpdateEnvWithCustomLogLevel(ort.env, ERROR)
    talker(ort)
    assert levels(logger) == [ERROR]


def test_a_session_has_its_own_level_and_id(ort, logger):
    options = ort.options()
    ort.SetSessionLogSeverityLevel(options, INFO)
    ort.SetSessionLogVerbosityLevel(options, 3)
    ort.SetSessionLogId(options, "mine")
    talker(ort, options)
    assert [line[1:3] for line in logger.take("hello")] == [(n, "mine") for n in (1, 2, 3)]
    talker(ort)
    assert levels(logger) == [WARNING, ERROR]


def test_a_run_has_its_own_level(ort, logger):
    seen = []

    def look(context):
        seen.append(ort.Logger_GetLoggingSeverityLevel(ort.KernelContext_GetLogger(context)))

    sessions, options = [talker(ort), spy(ort, look)], ort.CreateRunOptions()
    assert ort.RunOptionsGetRunLogSeverityLevel(options) == -1
    ort.RunOptionsSetRunLogSeverityLevel(options, INFO)
    ort.RunOptionsSetRunLogVerbosityLevel(options, 2)
    ort.RunOptionsSetRunTag(options, "tag")
    assert ort.RunOptionsGetRunLogSeverityLevel(options) == INFO
    assert ort.RunOptionsGetRunLogVerbosityLevel(options) == 2
    assert ort.RunOptionsGetRunTag(options) == "tag"
    logger.take()
    for session in sessions:
        ort.run(session, options, x=floats(1))
        ort.run(session, x=floats(1))
    assert levels(logger) == [INFO, WARNING, ERROR, WARNING, ERROR]
    assert seen == [INFO, WARNING]


def test_a_sessions_logger_outlives_its_options_and_hears_no_other_session(ort, logger):
    own, options = Logger(), ort.options()
    ort.SetUserLoggingFunction(options, own.hear, 5)
    ort.SetSessionLogSeverityLevel(options, ERROR)
    session, other = talker(ort, options), talker(ort)
    ort.ReleaseSessionOptions(options)
    assert [line[:2] for line in own.take("hello")] == [(5, ERROR)]
    assert levels(logger) == [WARNING, ERROR]
    ort.run(other, x=floats(1))
    ort.run(session, x=floats(1))
    assert (levels(own), levels(logger)) == ([ERROR], [WARNING, ERROR])


@differs("A log level out of range is refused when it is set.")
def test_levels_are_checked(ort):
    with fails(K.INVALID_ARGUMENT, "found 5"):
        ort.RunOptionsSetRunLogSeverityLevel(ort.CreateRunOptions(), 5)
    with fails(K.INVALID_ARGUMENT, "found -2"):
        ort.SetSessionLogSeverityLevel(ort.options(), -2)


@differs("A config entry that has no effect logs a warning, once for each key.")
def test_an_unknown_config_key_warns_once(ort, logger):
    options = ort.options({"no.such": "1", "session.use_env_allocators": "1", "custom_op.a.b": "1"})
    run = ort.CreateRunOptions()
    ort.AddRunConfigEntry(run, "nor.this", "1")
    for _ in range(2):
        ort.run(ort.session(options=options), run, x=floats(1))
    assert [line[-1].split('"')[1] for line in logger.take()] == ["no.such", "nor.this"]


@differs("At the info level, a session says how many nodes each provider took.")
def test_a_session_and_a_run_introduce_themselves(ort, logger):
    ort.UpdateEnvWithCustomLogLevel(ort.env, INFO)
    options = ort.CreateRunOptions()
    ort.RunOptionsSetRunTag(options, "tag")
    ort.run(ort.session(), options, x=floats(1))
    made, ran = (line[-1] for line in logger.take()[-2:])
    assert "cpu took 1 node" in made
    assert ran == 'starting run "tag"'
