program Guarded;
{$mode delphi}

uses SysUtils;

var
  Sink: Integer;

procedure Fail(Kind: Integer);
begin
  if Kind = 1 then raise EConvertError.Create('one');
  if Kind = 2 then raise Exception.Create('two');
end;

function Clauses(Kind: Integer): Integer;
begin
  Result := 0;
  try
    Fail(Kind);
  except
    on EConvertError do
      Result := 1;
    on Exception do
      Result := 2;
  end;
end;

function CatchAll(Kind: Integer): Integer;
begin
  Result := 0;
  try
    try
      Fail(Kind);
    finally
      Inc(Sink);
    end;
  except
    Result := 3;
  end;
end;

begin
  WriteLn(Clauses(1), Clauses(2), CatchAll(1), Sink);
end.
